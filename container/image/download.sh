# Downloads an agent's npm packages into its empty volume while the image is still being built, on
# the image that it is built from. installer/addon.py does the rest, or everything if this fails.
set -eu
folder=$1
shift
exec 9<"$folder"
flock --nonblock 9
[ -z "$(ls -A "$folder")" ]
npm install --global --prefix "$folder" --globalconfig /usr/local/etc/npmrc --ignore-scripts \
  --no-fund --no-audit --no-update-notifier --fetch-retries 0 ${NPM_MIRROR:+--registry "$NPM_MIRROR"} "$@"
touch "$folder/downloaded"
sync --file-system "$folder"
