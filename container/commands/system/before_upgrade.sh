#!/bin/sh
# apt runs this with the archives that it is about to install, on stdin. dpkg makes a hard link to
# each file that it replaces, which Linux allows only the file's owner. So the image's files of
# these packages are first replaced with copies.
copy='for file; do
  if [ -f "$file" ] && [ ! -L "$file" ] && [ ! -O "$file" ]; then
    cp --preserve=mode,timestamps "$file" "$file.copy" && mv -f "$file.copy" "$file"
  fi
done'
while read -r archive; do
  dpkg-query --listfiles "$(dpkg-deb --field "$archive" Package)" 2>/dev/null
done | env -u LD_PRELOAD PATH=/own/bin xargs -r -d '\n' sh -c "$copy" sh
exit 0
