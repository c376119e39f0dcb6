# Run in the guest, as root: a containerd and a kubelet of their own, beside its Docker.
cd /etc/kube
mkdir -p /var/lib/kube-volume
cat >containerd.toml <<END
version = 2
root = "/var/lib/kube-containerd"
state = "/run/kube-containerd"
grpc.address = "/run/kube.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
image_pull_progress_timeout = "30m"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/etc/kube/cni"}
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
END
cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
  "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: $KUBELET_PORT
containerRuntimeEndpoint: unix:///run/kube.sock
cgroupDriver: systemd
authentication: {x509: {clientCAFile: cert}}
authorization: {mode: AlwaysAllow}
imageGCHighThresholdPercent: 100
END
if ! systemctl is-active --quiet kube-containerd; then
  iptables -I FORWARD -i cni0 -o cni0 -j ACCEPT # Docker's default would pass for a network policy.
  systemd-run --quiet --collect --unit kube-containerd -p Type=notify -p Delegate=yes \
    containerd --config "$PWD/containerd.toml"
  tar -C /usr/bin -ch catatonit | docker import -c 'ENTRYPOINT ["/catatonit", "-P"]' - localhost/pause:1
  docker save localhost/pause:1 | ctr -a /run/kube.sock -n k8s.io images import -
fi
systemctl stop kubelet 2>/dev/null || true
systemd-run --quiet --collect --unit kubelet kubelet --config "$PWD/kubelet.yaml" \
  --kubeconfig "$PWD/config" --hostname-override localhost --node-ip 10.0.2.15 --housekeeping-interval 60s
