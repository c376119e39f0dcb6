# Runs a full-screen agent in tmux, where `sandgate attach` finds it, and exits with its code.
set -u
tmux() { command tmux -u -L sandgate -f /opt/sandgate/tmux.conf "$@"; }
trap 'tmux kill-server; exit 143' TERM HUP
# The code comes as the pane's title, and so after all the output. tmux's own status can lag.
report='trap : INT QUIT; "$@"; printf "\033]2;sandgate-exit %s\007" $?; exec sleep infinity'
tmux new-session -d -s agent -x 120 -y 40 sh -c "$report" sh env "$@" || exit 125
code=1
while state=$(tmux display-message -p -t agent '#{pane_dead} #{pane_title}'); do
  case $state in
    ?" sandgate-exit "*) code=${state##* }; break ;;
    "1 "*) break ;;
  esac
  sleep 1
done
tmux capture-pane -p -J -S - -t agent
tmux kill-server
exit "$code"
