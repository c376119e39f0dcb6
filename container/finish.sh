# The last step of the image: a name for the user, our programs, and links to what each start writes.
set -eu

if [ "$USER_ID" = 0 ]; then
  sed -i 's#^\(root:[^:]*:0:0:[^:]*\):[^:]*:#\1:/home/agent:#' /etc/passwd
else
  sed -i "/^[^:]*:[^:]*:$USER_ID:/d" /etc/passwd
  echo "agent:x:$USER_ID:$GROUP_ID:Agent:/home/agent:/bin/bash" >>/etc/passwd
fi
getent group "$GROUP_ID" >/dev/null || echo "agent:x:$GROUP_ID:" >>/etc/group

# A new volume takes the owner of the folder that it is mounted on.
mkdir -p /home/agent /agent /workspace /sandgate/store /run/sandgate
cp -a /etc/skel/. /home/agent/
touch /agent/.sandgate /workspace/.sandgate
rm -rf /tmp /var/tmp # Their volumes start as copies.
mkdir -m 1777 /tmp /var/tmp
chmod 1777 /run/sandgate # A tmpfs takes the mode of the folder that it covers.
chown -R "$USER_ID:$GROUP_ID" /home/agent /agent /workspace

gcc -static -Os -s -o /opt/sandgate/confine /opt/sandgate/confine.c
/usr/bin/python3 -m compileall -q /opt/sandgate
ln -sf "$(command -v node)" /opt/sandgate/node
ln -sfn "$(npm root --global)" /opt/sandgate/packages
sh /opt/sandgate/links.sh

git lfs install --system --skip-repo >/dev/null
git config --system include.path /run/sandgate/gitconfig
git config --system --add safe.directory '*'
# Debian's profile resets PATH in login shells, which agents use for their commands.
echo '[ -z "${SANDGATE_PATH:-}" ] || PATH=$SANDGATE_PATH' >/etc/profile.d/sandgate.sh
