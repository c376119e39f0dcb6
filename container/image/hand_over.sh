# Gives the image's system to the sandbox's user, so that `sudo` needs no privilege.
#
# Changing a file's owner would copy it into this layer. So the user gets the folders, in which any
# file can then be replaced, and only those files that programs edit in place. The folders stay
# closed to writing, as on any machine, until the first `sudo` opens them.
set -eu
PATH=/own/bin
own=/opt/sandgate/system

for folder in /usr/local/bin /usr/bin; do ln -sf $own/sudo.sh $folder/sudo; done
for program in apt apt-get; do
  [ ! -e /usr/bin/$program ] || ln -sf $own/apt.sh /usr/local/bin/$program
done
[ ! -e /usr/sbin/service ] || ln -sf $own/service.sh /usr/local/bin/service
mkdir -p /etc/ca-certificates/update.d /opt/tools /srv /var/lib/apt/lists/partial
ln -sf $own/after_certificates.sh /etc/ca-certificates/update.d/sandgate

# What only root may read in the image stays closed, apart from what installing a package needs.
find_open() {
  find /usr /var /etc /opt /srv /home /run -xdev \
    \( -path /opt/sandgate -o -path /home/agent -o -path /var/tmp -o -path /run/sandgate \
    -o -path /etc/hosts -o -path /etc/hostname -o -path /etc/resolv.conf -o -path /run/secrets \
    -o -path /run/.containerenv -o -type d ! -perm -005 \) -prune -o -perm -004 "$@"
}
for path in /etc/shadow* /etc/gshadow* /etc/.pwd.lock /etc/ssl/private /etc/sudoers.d \
  /var/lib/dpkg/lock* /var/lib/dpkg/triggers/Lock /var/lib/apt/lists /var/cache/apt \
  /var/cache/debconf /var/cache/ldconfig /var/log; do
  [ ! -e $path ] || chown -hR "$USER_ID:$GROUP_ID" $path
done
find_open \( -type d -o -path '/etc/*' -o -path '/var/*' ! -path '/var/lib/dpkg/info/*' \) \
  -exec chown -h "$USER_ID:$GROUP_ID" {} +
find_open -type d ! -path '/run*' ! -perm -002 -exec chmod u-w {} +
for folder in /var/lib/apt/lists /var/cache/apt; do [ ! -e $folder ] || chmod -R u+w $folder; done

# These two also hold files of Sandgate's. In a sticky folder, only a file's owner can remove it.
chown "65533:$GROUP_ID" /etc /opt
chmod 1775 /etc /opt
sh /opt/sandgate/protect.sh /opt/sandgate /own /etc/gitconfig
find /etc -maxdepth 1 -lname '/sandgate/managed/*' -exec chown -h 65533 {} +
chown 65533 /opt/tools

/own/bin/python3 -IS $own describe
sh /opt/sandgate/protect.sh $own
