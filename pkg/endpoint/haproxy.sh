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
