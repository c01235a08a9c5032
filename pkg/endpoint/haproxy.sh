# Edits our block in HAProxy's config, and leaves the rest of the file as it is.
file=/etc/haproxy/haproxy.cfg
our_block='/^# BEGIN kubectl-machines/,/^# END kubectl-machines/'

# set_servers drops the servers in $dropped, and adds the lines in $added. It starts from the file, not from what a plan saw.
set_servers() {
	kept=$([ ! -e $file ] || sed -n "${our_block}p" $file | dropped=" $dropped " awk '$1 == "server" && !index(ENVIRON["dropped"], " " $2 " ")')
	servers=$(printf '%s\n%s\n' "$kept" "$added" | sed '/^$/d' | sort)
	[ "$servers" ] || fail 'HAProxy would be left with no control plane'
	write_block "$block_head$servers$block_tail"
}

# write_block TEXT replaces our block. With no text it removes the block.
write_block() {
	block=$1
	for program in haproxy curl; do has $program || install_packages $program; done
	! has getenforce || [ "$(getenforce)" = Disabled ] || setsebool -P haproxy_connect_any 1
	keep_copy $file
	rest=$([ ! -e $file ] || sed "${our_block}d" $file)
	mode=$(stat -c %a $file 2>/dev/null || echo 644)
	put "$mode" $file.next "$rest

$block"
	[ ! -e $file ] || chown --reference $file $file.next
	if [ ! "$block" ] && ! grep -Eq '^[[:space:]]*(listen|frontend)[[:space:]]' $file.next; then
		mv $file.next $file
		systemctl disable --now --quiet haproxy
		return
	fi
	install -d "${haproxy_socket%/*}"
	haproxy -c -f $file.next || { rm $file.next && fail "HAProxy refuses the new config, so $file stays as it is"; }
	mv $file.next $file
	systemctl enable --quiet haproxy
	systemctl reset-failed haproxy || :
	systemctl reload-or-restart haproxy
}

haproxy_curl() { curl -sS -m 5 --noproxy '*' --unix-socket "$haproxy_socket" "$@"; }

# healths prints each server with its state, such as UP or DRAIN.
healths() { haproxy_curl 'http://localhost/;csv' | awk -F, '$1 == "kubernetes-api" && $2 !~ /^(FRONT|BACK)END$/ { print $2, $18 }'; }

# set_state ACTION. HAProxy answers with a redirect, whose target says how that went.
set_state() {
	answer=$(haproxy_curl -o /dev/null -w '%{redirect_url}' -d "s=$server&action=$1&b=kubernetes-api" http://localhost/)
	case $answer in *st=DONE* | *st=NONE*) ;; *) return 1 ;; esac
}

# soon TEST... gives HAProxy about a minute.
soon() {
	tries=240
	until "$@"; do
		[ $((tries -= 1)) -gt 0 ] || return 1
		sleep 0.25
	done
}

is_up() { healths | grep -qxF "$server UP"; }

# The block of an earlier release takes no commands, so it is written anew. The last second is for requests that are under way.
pause() {
	sed -n "${our_block}p" $file | grep -q 'stats admin' || set_servers
	healths | awk -v server="$server" '$1 != server && $2 == "UP" { found = 1 } END { exit !found }' || return 0
	soon set_state drain || fail "HAProxy does not drain $server"
	sleep 1
}

resume() {
	set_state ready || fail "HAProxy does not take $server back"
	soon is_up || fail "HAProxy has $(healths | grep -F "$server ")"
}
