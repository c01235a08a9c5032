package host_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const (
	containerdFile = "/etc/containerd/config.toml"
	versionThree   = `version = 3
disabled_plugins = [ # mine
  'io.containerd.snapshotter.v1.zfs',
  'io.containerd.grpc.v1.cri',
]
[plugins.'io.containerd.cri.v1.images'.pinned_images]
  sandbox = 'registry.k8s.io/pause:3.10'
[plugins.'io.containerd.cri.v1.runtime'.containerd]
  default_runtime_name = 'crun'
  [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.crun]
    runtime_type = "io.containerd.runc.v2"
    [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.crun.options]
      SystemdCgroup = false # as shipped
[plugins.'io.containerd.cri.v1.runtime'.cni]
  bin_dir = ''
  bin_dirs = ['/usr/lib/cni']
[plugins.'io.containerd.image-verifier.v1.bindir']
  bin_dir = '/opt/verifiers'
`
)

func TestOnlyWhatKubernetesNeedsChangesInContainerdsConfig(t *testing.T) {
	h := stubhost.New(t)
	h.Write(containerdFile, versionThree)
	testenv.Must(t, os.Chmod(h.Root+containerdFile, 0o600))
	testenv.Contains(t, prepare(h, software()), "systemctl restart containerd")
	testenv.Equal(t, "the config", h.Read(containerdFile), strings.NewReplacer(
		"[ # mine\n  'io.containerd.snapshotter.v1.zfs',\n  'io.containerd.grpc.v1.cri',\n]", `["io.containerd.snapshotter.v1.zfs"]`,
		"'registry.k8s.io/pause:3.10'", `"registry.k8s.io/pause:3.10.1"`,
		"false", "true",
		"['/usr/lib/cni']", `["/opt/cni/bin", "/usr/lib/cni"]`,
	).Replace(versionThree))
	testenv.Equal(t, "the copy", h.Read(containerdFile+".before-kubectl-machines"), versionThree)
	info, err := os.Stat(h.Root + containerdFile)
	testenv.Must(t, err)
	testenv.Equal(t, "its mode", info.Mode(), 0o600)
}

func TestEditsThatHaveNoEffectAreTakenBack(t *testing.T) {
	h := stubhost.New(t)
	h.Write(containerdFile, versionThree)
	h.Write("/etc/imported.toml", versionThree)
	h.Stub("containerd", "[ $1 = --version ] && echo containerd a 2.2.0 || cat /etc/imported.toml")
	calls := h.Fails(software().Prepare(false).Text)
	testenv.Contains(t, calls, "imports overrides them", "stays as it was")
	testenv.Lacks(t, calls, "restart")
	testenv.Equal(t, "the config", h.Read(containerdFile), versionThree)
}

func TestTheImageVerifierGetsItsDirectoryBack(t *testing.T) {
	broken := strings.Replace(versionThree, "'/opt/verifiers'", `"/opt/cni/bin"`, 1)
	for before, want := range map[string]string{versionThree: `"/opt/verifiers"`, "": `"/opt/containerd/image-verifier/bin"`} {
		h := stubhost.New(t)
		h.Write(containerdFile, broken)
		if before != "" {
			h.Write(containerdFile+".before-kubectl-machines", before)
		}
		// A restart that fails is tried again, though the file is right by then.
		h.Stub("systemctl", "exit 1")
		h.Fails(software().Repair().Text)
		h.Stub("systemctl", "")
		testenv.Contains(t, h.Succeeds(software().Repair().Text), "systemctl restart containerd")
		testenv.Equal(t, "the config", h.Read(containerdFile), strings.Replace(versionThree, "'/opt/verifiers'", want, 1))
		testenv.Equal(t, "a second repair", h.Succeeds(software().Repair().Text), "")
	}
}

func TestAContainerdWithoutItsCRIIsNoticed(t *testing.T) {
	h := stubhost.New(t)
	h.Write(containerdFile, versionThree)
	h.Stub("ctr", "echo io.containerd.grpc.v1 cri linux/amd64 error")
	h.Stub("journalctl", "echo 'failed to load plugin: mirrors cannot be set'")
	for range 2 {
		testenv.Contains(t, h.Fails(software().Prepare(false).Text), "runs without its CRI: failed to load plugin: mirrors")
	}
}

func TestWhichContainerdSuitsWhichKubernetes(t *testing.T) {
	for _, c := range []struct {
		kubernetes, containerd string
		runs, tested           bool
	}{
		{"v1.31.0", "1.4.13~ds1", false, false},
		{"v1.34.3", "1.6.20~ds1", true, false},
		{"v1.34.3", "1.7.28", true, true},
		{"v1.34.3", "2.1.0", true, false},
		{"v1.34.3", "2.3.0", true, true},
		{"v1.37.0", "1.7.28", true, false},
		{"v1.38.0", "1.7.28", false, false},
		{"v1.38.0", "2.0.0", true, false},
		{"v1.38.0", "", true, true},
	} {
		wanted := host.Software{Version: c.kubernetes}
		got := [2]bool{wanted.RunsOnContainerd(c.containerd), wanted.IsTestedOnContainerd(c.containerd)}
		testenv.Equal(t, c.kubernetes+" on "+c.containerd, got, [2]bool{c.runs, c.tested})
	}
	h := stubhost.New(t)
	h.StubContainerd("1.5.9")
	testenv.Contains(t, h.Fails(software().Prepare(false).Text), "needs containerd 1.6 or later, and this host gets only 1.5.9")
}
