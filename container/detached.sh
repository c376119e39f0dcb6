# Runs a full-screen agent in tmux, where `sandgate attach` finds it, and exits with its code.
set -u
tmux() { command tmux -u -L sandgate -f /opt/sandgate/tmux.conf "$@"; }
trap 'tmux kill-server; exit 143' TERM HUP
tmux new-session -d -s agent -x 120 -y 40 env "$@" || exit 125
while state=$(tmux display-message -p -t agent '#{pane_dead} #{pane_dead_status}'); do
  case $state in "1 "*) break ;; esac
  sleep 1
done
tmux capture-pane -p -J -S - -t agent
tmux kill-server
code=${state#1 }
exit "${code:-1}"
