# The last step of the image: a name for the user, our programs, and links to what each start writes.
set -eu

if [ "$USER_ID" = 0 ]; then
  sed -i 's#^\(root:[^:]*:0:0:[^:]*\):[^:]*:#\1:/home/agent:#' /etc/passwd
else
  sed -i "/^[^:]*:[^:]*:$USER_ID:/d" /etc/passwd
  echo "agent:x:$USER_ID:$GROUP_ID:Agent:/home/agent:/bin/bash" >>/etc/passwd
fi
grep -q "^[^:]*:[^:]*:$GROUP_ID:" /etc/group || echo "agent:x:$GROUP_ID:" >>/etc/group

# A new volume takes the owner of the folder that it is mounted on.
mkdir -p /home/agent /agent /workspace /sandgate/store /run/sandgate
[ ! -d /etc/skel ] || cp -a /etc/skel/. /home/agent/
touch /agent/.sandgate /workspace/.sandgate
rm -rf /tmp /var/tmp # Their volumes start as copies.
mkdir -m 1777 /tmp /var/tmp /sandgate/engine
ln -sfn / /sandgate/root # For the order of Podman's mounts.
install -D /opt/sandgate/confine /opt/sandgate/for-services/confine
chmod 1777 /run/sandgate # A tmpfs takes the mode of the folder that it covers.
chown -R "$USER_ID:$GROUP_ID" /home/agent /agent /workspace

# A running sandbox can then come to trust its gateway, though its root is read-only.
bundle=/etc/ssl/certs/ca-certificates.crt
if [ "$(readlink $bundle)" != /run/sandgate/certificates.crt ]; then
  cat $bundle >/opt/sandgate/certificates.crt
  ln -sf /opt/sandgate/certificates.crt /run/sandgate/certificates.crt
  ln -sf /run/sandgate/certificates.crt $bundle
fi

runtime=/opt/sandgate/runtime/bin
ln -sf python3 $runtime/sandgate-relay
$runtime/python3 -m compileall -q -x /runtime/ /opt/sandgate
sh /opt/sandgate/links.sh

# The image's git and the runtime's each have a system file of their own.
for git in $(for folder in "$PATH" "$runtime:$PATH"; do PATH=$folder command -v git; done | sort -u); do
  "$git" config --system filter.lfs.clean 'git-lfs clean -- %f'
  "$git" config --system filter.lfs.smudge 'git-lfs smudge -- %f'
  "$git" config --system filter.lfs.process 'git-lfs filter-process'
  "$git" config --system filter.lfs.required true
  "$git" config --system --add include.path /run/sandgate/gitconfig
  "$git" config --system --add safe.directory '*'
done
# Debian's profile resets PATH in login shells, which agents use for their commands.
mkdir -p /etc/profile.d
echo '[ -z "${SANDGATE_PATH:-}" ] || PATH=$SANDGATE_PATH' >/etc/profile.d/zz-sandgate.sh
