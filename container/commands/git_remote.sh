#!/bin/sh
# A remote helper for git, which makes `git fetch origin BRANCH` work. The sandbox already has the
# user's branches, under refs/remotes/origin, so there is nothing to download.
while read -r command argument; do
  case "$command $argument" in
    'capabilities ') printf 'fetch\npush\n\n' ;;
    'list ')
      git for-each-ref --format='%(objectname) refs/heads/%(refname:lstrip=3)' refs/remotes/origin |
        sed 's| refs/heads/HEAD$| HEAD|'
      echo
      ;;
    'list for-push')
      echo 'There is nothing to push to: the user takes your commits with `agent-push`.' >&2
      exit 1
      ;;
    fetch*)
      while read -r line && [ -n "$line" ]; do :; done
      echo
      ;;
    *) exit 0 ;;
  esac
done
