# Prints what a host is, as KEY=VALUE lines. It changes nothing, and fails if a read does.
observe() {
	for program in ip awk base64 flock timeout; do has $program || fail "the program $program is missing"; done
	say hostname "$(uname -n)"
	say_file machineID /etc/machine-id
	say_file bootID /proc/sys/kernel/random/boot_id
	say system "$(. /etc/os-release && echo "${PRETTY_NAME:-}")"
	[ ! -d /run/systemd/system ] || say has systemd
	for program in apt-get dnf containerd conntrack curl haproxy age; do ! has $program || say has $program; done
	say cpus "$(nproc)"
	awk '$1 == "MemTotal:" { print "memory=" $2 }' /proc/meminfo
	[ -e /sys/fs/cgroup/cgroup.controllers ] || say has cgroup-v1
	addresses=$(ip -o address show scope global)
	printf '%s\n' "$addresses" | awk 'NF && !/ (temporary|deprecated) / { print "address=" $2, $4 }'
	routes=$(ip -o -4 route show | sed 's/^/route=4 /' && ip -o -6 route show | sed 's/^/route=6 /')
	printf '%s\n' "$routes"
	cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { sub(/.*:/, "", $2); print "port=" $2 }'
	! has firewall-cmd || ! systemctl is-active --quiet firewalld || say firewall firewalld
	! has ufw || ! ufw status | grep -q '^Status: active' || say firewall ufw

	for dir in /var/lib/rancher/k3s /var/lib/rancher/rke2 /var/lib/k0s /var/snap/microk8s; do
		[ ! -d $dir ] || say other "${dir##*/}"
	done
	for file in $kube/*.conf $kube/manifests/*.yaml $kube/pki/ca.crt /var/lib/etcd/member /etc/cni/net.d/*.conf* $own/schedule/backup.sh; do
		[ ! -e "$file" ] || say file "$file"
	done
	say_file mark $own/host.json
	say_file restore $own/restore.json
	say_file ca $kube/pki/ca.crt
	say_file kubeletConf $kube/kubelet.conf
	say_file adminConf $kube/admin.conf
	say_file apiServer $kube/manifests/kube-apiserver.yaml
	for component in etcd kube-controller-manager kube-scheduler; do say_file $component $kube/manifests/$component.yaml; done
	say_file servingCert $kube/pki/apiserver.crt
	for file in $kube/pki/*-client.crt $kube/pki/etcd/server.crt $kube/pki/etcd/peer.crt; do say_file cert "$file"; done
	client=/var/lib/kubelet/pki/kubelet-client-current.pem
	[ ! -e $client ] || say kubeletCert "$(sed -n '/BEGIN CERT/,/END CERT/p' $client | base64 -w0)"
	awk 'NF == 3 && $3 == "kubectl-machines" { print "adminKey=" $1, $2 }' /root/.ssh/authorized_keys 2>/dev/null || :
	say_file haproxy /etc/haproxy/haproxy.cfg
	say_statistics backend "$haproxy_socket"
	say_file localHAProxy $own_etc/haproxy.cfg
	say_statistics localBackend "$local_socket"
	say_file egress $own_etc/egress.json
	dir=$(kubelet_dir)
	[ ! "$dir" ] || say_file kubeletSettings "$dir/$kubelet_settings"
	say_file undo $own/undo/part

	kubeadm_version=$(kubeadm version -o short 2>/dev/null) || :
	kubelet_version=$(kubelet --version 2>/dev/null) || :
	say kubeadm "$kubeadm_version"
	say kubelet "${kubelet_version#* }"
	! has containerd || say containerd "$(containerd_version)"
	# A host with another runtime may have a containerd that is not meant to run.
	! is_stopped containerd || ! systemctl is-enabled --quiet containerd 2>/dev/null || say stopped containerd
	! is_stopped kubelet || say stopped kubelet
	for step in $repairs; do "${step#*:}" || say repair "${step%:*}"; done
	for step in $steps; do "${step#*:}" || say todo "${step%:*}"; done
	[ ! "$with_images" ] || list_images
	say now "$(date +%s)"
}

# A unit that keeps crashing is "activating", and starting it would not help.
is_stopped() { systemctl is-active "$1" 2>/dev/null | grep -qx -e inactive -e failed; }

# say_statistics KEY SOCKET
say_statistics() { [ ! -e "$2" ] || curl -sf -m 3 --noproxy '*' --unix-socket "$2" 'http://localhost/;csv' | sed "s/^/$1=/"; }

# containerd lists an image under its config's digest too, but not always when an import has moved a tag.
list_images() {
	images=$(ctr -n k8s.io images list 2>/dev/null | awk 'NR > 1 { print "image=" $1, $3 }')
	printf '%s\n' "$images"
	for digest in $(printf '%s\n' "$images" | awk '{ all[$2] } /^image=sha256:/ { listed[$2] } END { for (d in all) if (!(d in listed)) print d }'); do
		ctr -n k8s.io content get "$digest" 2>/dev/null | tr -d ' \n' | sed -n "s/.*\"config\":{[^}]*\"digest\":\"\([^\"]*\)\".*/image=\1 $digest/p"
		echo
	done
}
