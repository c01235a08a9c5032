# Moves a host to another endpoint.

# Any answer will do, since the certificate proves that it is the cluster's.
endpoint_answers() { said=$(curl -sSg -m 3 --noproxy '*' --cacert $kube/pki/ca.crt -o /dev/null "https://$endpoint/livez" 2>&1); }

try_endpoint() { until_done 90 endpoint_answers || fail "the API does not answer this host at $endpoint: $said"; }

# repoint_file NAME is false if that kubeconfig does not lead to the former endpoint.
repoint_file() {
	grep -qsxF "    server: https://$former" $kube/$1 || return 1
	text=$(line="    server: https://" awk -v from="$former" -v to="$endpoint" '$0 == ENVIRON["line"] from { $0 = ENVIRON["line"] to } 1' $kube/$1)
	rewrite $kube/$1 "$text
"
}

# admin.conf is last, since it is where we read a control plane's endpoint.
repoint() {
	try_endpoint
	if [ ! "$keeps_kubelet" ] && repoint_file kubelet.conf; then systemctl restart kubelet; fi
	for name in super-admin.conf admin.conf; do repoint_file $name || :; done
}
