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
install -D /opt/sandgate/confine /opt/sandgate/for-services/confine
chmod 1777 /run/sandgate # A tmpfs takes the mode of the folder that it covers.
chown -R "$USER_ID:$GROUP_ID" /home/agent /agent /workspace

# A running sandbox can then come to trust its gateway, and leave no trace of that in /etc.
bundle=/etc/ssl/certs/ca-certificates.crt
if [ "$(readlink $bundle)" != /run/sandgate/certificates.crt ]; then
  cat $bundle >/opt/sandgate/certificates.crt
  ln -sf /opt/sandgate/certificates.crt /run/sandgate/certificates.crt
  ln -sf /run/sandgate/certificates.crt $bundle
fi

# npm then trusts the gateway even where a program has started it with no variables.
mkdir -p /usr/local/etc
grep -qs '^cafile' /usr/local/etc/npmrc || printf '\ncafile=%s\n' $bundle >>/usr/local/etc/npmrc

# node-gyp would download the headers that Node already has. See `images/toolchains/node.py`.
headers=$(dirname "$(readlink -f "$(command -v node)")")/../include
if [ -d "$headers/node" ]; then
  mkdir -p /opt/sandgate/node-gyp
  ln -sfn "$headers" /opt/sandgate/node-gyp/include
  echo 99 >/opt/sandgate/node-gyp/installVersion
fi

runtime=/opt/sandgate/runtime/bin
/own/bin/python3 -m compileall -q -x /runtime/ /opt/sandgate
sh /opt/sandgate/links.sh

# Each git may have a system file of its own.
for git in /own/bin/git $(command -v git) $(PATH=$runtime command -v git); do
  "$git" config --system filter.lfs.clean 'git-lfs clean -- %f'
  "$git" config --system filter.lfs.smudge 'git-lfs smudge -- %f'
  "$git" config --system filter.lfs.process 'git-lfs filter-process'
  "$git" config --system filter.lfs.required true
  "$git" config --system --replace-all include.path /run/sandgate/gitconfig ^/run/sandgate/
  "$git" config --system --replace-all safe.directory '*'
done
ln -sf /opt/sandgate/git_remote.sh /usr/local/bin/git-remote-sandgate
# Debian's profile resets PATH in login shells, which agents use for their commands.
mkdir -p /etc/profile.d
echo '[ -z "${SANDGATE_PATH:-}" ] || PATH=$SANDGATE_PATH' >/etc/profile.d/zz-sandgate.sh

sh /opt/sandgate/hand_over.sh
