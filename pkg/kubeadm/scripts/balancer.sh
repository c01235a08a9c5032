# Replaces our block in HAProxy's config, and leaves the rest of the file as it is.
balance() {
	file=/etc/haproxy/haproxy.cfg
	for program in haproxy curl; do has $program || install_packages $program; done
	! has getenforce || [ "$(getenforce)" = Disabled ] || setsebool -P haproxy_connect_any 1
	keep_copy $file
	rest=$([ ! -e $file ] || sed '/^# BEGIN kubectl-machines/,/^# END kubectl-machines/d' $file)
	mode=$(stat -c %a $file 2>/dev/null || echo 644)
	put "$mode" $file.next "$rest

$block"
	[ ! -e $file ] || chown --reference $file $file.next
	if [ ! "$block" ] && ! grep -Eq '^[[:space:]]*(listen|frontend)[[:space:]]' $file.next; then
		mv $file.next $file
		systemctl disable --now --quiet haproxy
		return
	fi
	install -d "${balancer_socket%/*}"
	haproxy -c -f $file.next || { rm $file.next && fail "HAProxy refuses the new config, so $file stays as it is"; }
	mv $file.next $file
	systemctl enable --quiet haproxy
	systemctl reset-failed haproxy || :
	systemctl reload-or-restart haproxy
}
