#!/usr/bin/env bash
# What a new user does: serve, run a program that hangs, and ask why.
# usage: diagnose.sh RANKWATCH LAUNCHER ARGS...
set -eu
rankwatch=$1
shift
cd "$HOME"
"$rankwatch" serve --listen 127.0.0.1:0 >serve.log 2>&1 &
server=$!
until grep -q 'Sign in' serve.log; do
	kill -0 "$server" || { cat serve.log && exit 1; }
	sleep 0.1
done
# Open MPI 4's mpirun can deadlock when told to stop, so timeout follows SIGTERM with SIGKILL.
"$rankwatch" run -- timeout --foreground --kill-after 5s 10m "$@" >job.log &
job=$!
until "$rankwatch" status --json 1 2>/dev/null | grep -q '"proved": *true'; do
	kill -0 "$job"
	sleep 0.2
done
id -u
"$rankwatch" status 1
kill "$job"
wait "$job" || true
kill "$server"
wait "$server"
