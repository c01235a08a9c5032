package host_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const ourEntry = "/etc/apt/sources.list.d/kubernetes.list"

func useRepository(wanted host.Software) string { return wanted.Script("", "use_repository", nil).Text }

// aptHost runs the real apt-get for an update, against a repository that the real gpg has signed.
// The key has expired in the copy under v1.34, and is extended under v1.35.
type aptHost struct {
	stubhost.Host
	software host.Software
}

func newAptHost(t *testing.T) aptHost {
	h := aptHost{stubhost.New(t), software()}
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
	signer.Dir = h.Root
	if output, err := signer.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	mirror := httptest.NewServer(http.FileServer(http.Dir(h.Root + "/mirror")))
	t.Cleanup(mirror.Close)
	h.software.Packages.Repository = mirror.URL

	h.Write("/var/lib/dpkg/status", "")
	h.Write("/apt.conf", fmt.Sprintf(`Dir "%s"; APT::Sandbox::User "root";`, h.Root))
	onPath := fmt.Sprintf("PATH=%q ", os.Getenv("PATH"))
	h.Stub("apt-get", `[ $1 != update ] || APT_CONFIG=`+h.Root+"/apt.conf "+onPath+"apt-get update")
	h.Stub("curl", onPath+`curl "$@"`)
	for _, name := range []string{"dpkg", "dpkg-query"} {
		h.Stub(name, "")
	}
	return h
}

// theirEntry has a valid key of its own.
func (h aptHost) theirEntry(file, format string) {
	h.Write("/etc/apt/keyrings/theirs.asc", h.Read("/mirror/v1.35/deb/Release.key"))
	h.Write(file, fmt.Sprintf(format, h.Root+"/etc/apt/keyrings/theirs.asc", h.software.Packages.Repository+"/v1.34/deb/"))
}

func (h aptHost) hasOurEntry() bool {
	_, err := os.Stat(h.Root + ourEntry)
	return err == nil
}

func (h aptHost) aptWorks() {
	h.Helper()
	said := h.Succeeds("apt-get update")
	testenv.Contains(h, said, "/v1.34/deb  InRelease")
	testenv.Lacks(h, said, "W: GPG", "Err:")
}

func TestAnExpiredKeyIsTakenFromALaterMinor(t *testing.T) {
	h := newAptHost(t)
	h.Succeeds(useRepository(h.software))
	h.aptWorks()
	testenv.Lacks(t, h.Read(ourEntry), "trusted")

	testenv.Must(t, os.RemoveAll(h.Root+"/mirror/v1.35"))
	testenv.Contains(t, h.Fails(useRepository(h.software)), "its signing key has expired", "Choose a later Kubernetes minor")
	testenv.Equal(t, "an entry that fails each update", h.hasOurEntry(), false)
}

func TestAVersionThreeSignatureIsNamed(t *testing.T) {
	h := stubhost.New(t)
	h.Stub("dpkg", "")
	h.Stub("apt-get", `echo 'W: OpenPGP signature verification failed: https://cdn.example.com/v1.34/deb  InRelease: Signature Packet v3 is not considered secure'; exit 100`)
	testenv.Contains(t, h.Fails(useRepository(software())), "it has a version 3 signature", "preinstalled")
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
		theirs := h.Read(c.file)
		h.Succeeds(useRepository(h.software))
		h.aptWorks()
		testenv.Equal(t, "our entry beside "+theirs, h.hasOurEntry(), c.ours)
		testenv.Equal(t, "their file", h.Read(strings.Replace(c.file, ourEntry, ourEntry+".before-kubectl-machines.bak", 1)), theirs)
	}
}

func TestAConflictOfAptEntriesIsRepaired(t *testing.T) {
	h := newAptHost(t)
	h.Succeeds(useRepository(h.software))
	h.theirEntry("/etc/apt/sources.list.d/k8s.list", "deb [signed-by=%s] %s /\n")
	testenv.Contains(t, h.Fails("apt-get update"), "Conflicting values set for option Signed-By")
	h.Succeeds(h.software.Repair().Text)
	h.aptWorks()
}
