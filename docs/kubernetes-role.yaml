# All that Sandgate needs of a cluster. Apply it in the namespace, and bind it to each user:
#   kubectl -n agents apply -f kubernetes-role.yaml
#   kubectl -n agents create rolebinding ada --role sandgate --user ada
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandgate
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, list]
