# A Node's own HAProxy. It has its own unit and config, so that one of the user's can run beside it.
local_file=$own_etc/haproxy.cfg
updater_file=$own_etc/update-api-servers.sh
unit=kubectl-machines-api
units=/etc/systemd/system

fetch_servers() {
	answer=$(curl -sSf -m 10 --retry 2 --noproxy '*' --cacert $kube/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem "$list_url")
	printf '%s\n' "$answer" | sed -n 's/.*"servers": *"\([^"]*\)".*/\1/p' | sed 's/\\n/\n/g'
}

# update_servers [LIST] fetches the list unless it is given one. It never takes an empty one, or a line that is more than a name and an address.
update_servers() {
	exec 7>/run/$unit.lock
	flock 7
	list=${1:-$(fetch_servers)}
	lines=$(printf '%s\n' "$list" | grep -Ex '[a-z0-9.-]+ [][0-9a-f.:]+' | sed 's/^/    server /')
	[ "$lines" ] || fail 'the list has no control plane'
	if [ "$(cat $local_file 2>/dev/null)" = "$(printf %s "$block_head$lines$block_tail")" ] && systemctl is-active --quiet $unit; then return; fi
	put 644 $local_file.next "$block_head$lines$block_tail"
	haproxy -c -q -f $local_file.next || fail "HAProxy refuses $local_file.next"
	mv $local_file.next $local_file
	systemctl reset-failed $unit 2>/dev/null || :
	systemctl reload-or-restart $unit
}

install_local() {
	if ! has haproxy; then
		[ "$may_install" ] || fail 'the program haproxy is missing'
		install_packages haproxy
		systemctl disable --quiet --now haproxy
	fi
	put 644 $units/$unit.service "[Unit]
Description=Load balancer for the Kubernetes API
Before=kubelet.service
StartLimitIntervalSec=0
[Service]
Type=notify
ExecStart=$(command -v haproxy) -Ws -q -f $local_file
ExecReload=/bin/sh -c 'kill -USR2 \$MAINPID'
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
"
	put 644 $units/$unit-update.service "[Unit]
Description=Fetch the list of Kubernetes control planes
[Service]
Type=oneshot
ExecStart=-/bin/sh $updater_file
LogLevelMax=notice
SyslogLevel=warning
"
	put 644 $units/$unit-update.timer "[Timer]
OnActiveSec=30s
OnUnitActiveSec=60s
AccuracySec=10s
[Install]
WantedBy=timers.target
"
	put 755 $updater_file "$updater"
	systemctl daemon-reload
	systemctl enable --quiet $unit $unit-update.timer
	systemctl restart $unit-update.timer
	sh $updater_file "$servers"
}

# The config goes last, since it is how a rerun finds the rest.
remove_local() {
	for name in $unit-update.timer $unit-update.service $unit.service; do
		[ ! -e $units/$name ] || systemctl disable --quiet --now $name
		rm -f $units/$name
	done
	systemctl daemon-reload
	rm -f $updater_file $local_file
}
