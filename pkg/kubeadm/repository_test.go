package kubeadm_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const ourEntry = "/etc/apt/sources.list.d/kubernetes.list"

// aptHost runs the real apt-get for an update, against a repository that the real gpg has signed.
// The key has expired in the copy under v1.34, and is extended under v1.35.
type aptHost struct {
	host
	cluster *kubeadm.Cluster
}

func newAptHost(t *testing.T) aptHost {
	h := aptHost{newHost(t), cluster()}
	for _, name := range []string{"apt-get", "gpg", "curl"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip("needs " + name)
		}
	}
	signer := exec.CommandContext(t.Context(), "sh", "-ec", `
export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill gpg-agent; rm -rf $GNUPGHOME' EXIT
at() { day=$1; shift; gpg --batch --quiet --passphrase '' --faked-system-time ${day}T000000! "$@"; }
mkdir -p mirror/v1.34/deb mirror/v1.35/deb var/lib/apt/lists/partial var/cache/apt etc/apt/apt.conf.d etc/apt/preferences.d
cd mirror/v1.34/deb
at 20200101 --quick-generate-key test ed25519 sign 1y
: >Packages
printf 'Date: Thu, 02 Jan 2020 00:00:00 UTC\nSHA256:\n %s 0 Packages\n' $(sha256sum Packages | cut -c-64) | at 20200102 --clearsign >InRelease
gpg --armor --export >Release.key
at 20200103 --quick-set-expire $(gpg --with-colons --list-keys | awk -F: '$1 == "fpr" { print $10 }') never
gpg --armor --export >../../v1.35/deb/Release.key`)
	signer.Dir = h.root
	if output, err := signer.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	mirror := httptest.NewServer(http.FileServer(http.Dir(h.root + "/mirror")))
	t.Cleanup(mirror.Close)
	h.cluster.Packages.Repository = mirror.URL

	h.write("/var/lib/dpkg/status", "")
	h.write("/apt.conf", fmt.Sprintf(`Dir "%s"; APT::Sandbox::User "root";`, h.root))
	onPath := fmt.Sprintf("PATH=%q ", os.Getenv("PATH"))
	h.stub("apt-get", `[ $1 != update ] || APT_CONFIG=`+h.root+"/apt.conf "+onPath+"apt-get update")
	h.stub("curl", onPath+`curl "$@"`)
	for _, name := range []string{"dpkg", "dpkg-query"} {
		h.stub(name, "")
	}
	return h
}

// theirEntry has a valid key of its own.
func (h aptHost) theirEntry(file, format string) {
	h.write("/etc/apt/keyrings/theirs.asc", h.read("/mirror/v1.35/deb/Release.key"))
	h.write(file, fmt.Sprintf(format, h.root+"/etc/apt/keyrings/theirs.asc", h.cluster.Packages.Repository+"/v1.34/deb/"))
}

func (h aptHost) hasOurEntry() bool {
	_, err := os.Stat(h.root + ourEntry)
	return err == nil
}

func (h aptHost) aptWorks() {
	h.Helper()
	said := h.run("apt-get update")
	testenv.Contains(h, said, "/v1.34/deb  InRelease")
	testenv.Lacks(h, said, "W: GPG", "Err:")
}

func TestAnExpiredKeyIsTakenFromALaterMinor(t *testing.T) {
	h := newAptHost(t)
	h.run(kubeadm.Download(h.cluster).Text)
	h.aptWorks()
	testenv.Lacks(t, h.read(ourEntry), "trusted")

	testenv.Must(t, os.RemoveAll(h.root+"/mirror/v1.35"))
	testenv.Contains(t, h.fails(kubeadm.Download(h.cluster).Text), "its signing key has expired", "Choose a later Kubernetes minor")
	testenv.Equal(t, "an entry that fails each update", h.hasOurEntry(), false)
}

func TestAVersionThreeSignatureIsNamed(t *testing.T) {
	h := newHost(t)
	h.stub("dpkg", "")
	h.stub("apt-get", `echo 'W: OpenPGP signature verification failed: https://cdn.example.com/v1.34/deb  InRelease: Signature Packet v3 is not considered secure'; exit 100`)
	testenv.Contains(t, h.fails(kubeadm.Download(cluster()).Text), "it has a version 3 signature", "preinstalled")
}

func TestTheHostsOwnAptEntryIsUsed(t *testing.T) {
	const deb822 = "Types: deb\r\nSigned-By: %s\r\nURIs: %s\r\nSuites: /\r\n"
	for _, c := range []struct {
		file, format string
		ours         bool
	}{
		{"/etc/apt/sources.list", "deb [signed-by=%s] %s /\n", false},
		{"/etc/apt/sources.list.d/k8s.sources", deb822, false},
		{"/etc/apt/sources.list.d/k8s.sources", deb822 + "Enabled: no\r\n", true},
		{"/etc/apt/sources.list.d/k8s.list", "# deb [signed-by=%s] %s /\n", true},
		{ourEntry, "deb [signed-by=%s] %s /\n", true},
	} {
		h := newAptHost(t)
		h.theirEntry(c.file, c.format)
		theirs := h.read(c.file)
		h.run(kubeadm.Download(h.cluster).Text)
		h.aptWorks()
		testenv.Equal(t, "our entry beside "+theirs, h.hasOurEntry(), c.ours)
		testenv.Equal(t, "their file", h.read(strings.Replace(c.file, ourEntry, ourEntry+".before-kubectl-machines.bak", 1)), theirs)
	}
}

func TestAConflictOfAptEntriesIsRepaired(t *testing.T) {
	h := newAptHost(t)
	h.run(kubeadm.Download(h.cluster).Text)
	h.theirEntry("/etc/apt/sources.list.d/k8s.list", "deb [signed-by=%s] %s /\n")
	testenv.Contains(t, h.fails("apt-get update"), "Conflicting values set for option Signed-By")
	h.run(kubeadm.Repair(h.cluster).Text)
	h.aptWorks()
}

func TestMissingKernelModulesAreInstalled(t *testing.T) {
	h := newHost(t)
	testenv.Must(t, os.RemoveAll(h.root+"/proc/sys/net/bridge"))
	h.stub("uname", "echo 6.12.0-55.el10.x86_64")
	h.stub("rpm", "echo kernel-modules-extra-6.12.0-124.el10.x86_64")
	h.stub("modprobe", "[ -e /etc/modules ] && mkdir /proc/sys/net/bridge")
	h.stub("dnf", "exit 1")
	testenv.Contains(t, h.fails(kubeadm.Prepare(cluster(), false).Text), "upgrade the kernel, and reboot")
	h.stub("dnf", "touch /etc/modules")
	testenv.Contains(t, h.prepare(cluster()), "--assumeyes kernel-modules-extra-6.12.0-55.el10.x86_64", "--assumeyes kernel-modules-extra-6.12.0-124.")
}

func TestTheOldestMinorGetsConntrack(t *testing.T) {
	h := newHost(t)
	h.stub("kubeadm", "echo v1.31.9")
	h.stub("kubelet", "echo Kubernetes v1.31.9")
	h.stub("dnf", `[ "$*" != "install --assumeyes conntrack-tools" ] || cp `+h.root+"/bin/curl "+h.root+"/bin/conntrack")
	c := cluster()
	c.Version = "v1.31.9"
	testenv.Contains(t, h.prepare(c), "conntrack-tools")
}
