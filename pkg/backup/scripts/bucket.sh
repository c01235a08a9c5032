# Keeps archives in S3. The keys are in a file that curl reads, so that they are in no process's arguments.
use_proxy

# An older curl signs an upload as if it were empty.
check_store() {
	curl_version=$(curl --version | awk 'NR == 1 { print $2 }')
	printf '7.87.0\n%s\n' "$curl_version" | sort -C -V || fail "a schedule needs curl 7.87 or later for S3, and this host has $curl_version"
}

# s3_curl HASH URL FLAG... signs a request whose body has that SHA-256. Not every curl sorts or encodes a query, so the caller has to.
s3_curl() {
	body_hash=$1
	shift
	curl -q -sS -g --connect-timeout 30 --speed-time 120 --config "$here/s3-keys" --aws-sigv4 "aws:amz:$region:s3" \
		-H "x-amz-content-sha256: $body_hash" "$@"
}

# s3_call WHAT HASH URL FLAG... leaves the answer in the file "answer" of the workspace.
s3_call() {
	what=$1
	shift
	code=$(s3_curl "$@" --retry 3 -o answer -w '%{http_code}') || fail "cannot $what"
	case $code in 2??) ;; *) fail "cannot $what: status $code $(xml_values Code): $(xml_values Message)" ;; esac
}

# xml_values TAG prints the text of each such element in the answer.
xml_values() {
	tr '<' '\n' <answer | sed -n "s/^$1>//p" |
		sed -E "s/&lt;/</g; s/&gt;/>/g; s/&(quot|#34);/\"/g; s/&(apos|#39);/'/g; s/&amp;/\\&/g"
}

hash_of() { openssl dgst -sha256 -r "$1" | cut -c-64; }

# store_list FOLDER
store_list() {
	token=
	while :; do
		s3_call "list $to" "$(hash_of /dev/null)" "$bucket_url?${token:+continuation-token=$token&}list-type=2&prefix=$query_prefix$1%2F"
		grep -q '<ListBucketResult' answer || fail "cannot list $to: the answer is not that of an S3 service"
		xml_values Key | sed -n "s|^\(.*/\)\{0,1\}$1/||p"
		next_token=$(xml_values NextContinuationToken | url_encode)
		[ "$next_token" ] || break
		[ "$next_token" != "$token" ] || fail "cannot list $to: the service gives the same page again"
		token=$next_token
	done
}

url_encode() {
	tr -d '\n' | od -An -v -tu1 |
		awk '{ for (i = 1; i <= NF; i++) printf (sprintf("%c", $i + 0) ~ /[A-Za-z0-9._~-]/ ? "%c" : "%%%02X"), $i + 0 }'
}

# store_put FILE NAME. A bucket with object lock insists on the MD5.
store_put() {
	sent=$(hash_of "$1")
	s3_call "write $to/$2" "$sent" "$folder_url/$2" -T "$1" -H "Content-MD5: $(openssl dgst -md5 -binary "$1" | base64)"
	[ "$(s3_curl "$(hash_of /dev/null)" "$folder_url/$2" | hash_of /dev/stdin)" != "$sent" ] || return 0
	(store_delete "$2") || :
	fail "$to/$2 does not read back as it was written"
}

# store_delete NAME
store_delete() { s3_call "delete $to/$1" "$(hash_of /dev/null)" "$folder_url/$1" -X DELETE; }
