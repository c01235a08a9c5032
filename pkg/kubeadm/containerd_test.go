package kubeadm_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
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
	h := newHost(t)
	h.write(containerdFile, versionThree)
	testenv.Must(t, os.Chmod(h.root+containerdFile, 0o600))
	testenv.Contains(t, h.prepare(cluster()), "systemctl restart containerd")
	testenv.Equal(t, "the config", h.read(containerdFile), strings.NewReplacer(
		"[ # mine\n  'io.containerd.snapshotter.v1.zfs',\n  'io.containerd.grpc.v1.cri',\n]", `["io.containerd.snapshotter.v1.zfs"]`,
		"'registry.k8s.io/pause:3.10'", `"registry.k8s.io/pause:3.10.1"`,
		"false", "true",
		"['/usr/lib/cni']", `["/opt/cni/bin", "/usr/lib/cni"]`,
	).Replace(versionThree))
	testenv.Equal(t, "the copy", h.read(containerdFile+".before-kubectl-machines"), versionThree)
	info, err := os.Stat(h.root + containerdFile)
	testenv.Must(t, err)
	testenv.Equal(t, "its mode", info.Mode(), 0o600)
}

func TestEditsThatHaveNoEffectAreTakenBack(t *testing.T) {
	h := newHost(t)
	h.write(containerdFile, versionThree)
	h.write("/etc/imported.toml", versionThree)
	h.stub("containerd", "[ $1 = --version ] && echo containerd a 2.2.0 || cat /etc/imported.toml")
	calls := h.fails(kubeadm.Prepare(cluster(), false).Text)
	testenv.Contains(t, calls, "imports overrides them", "stays as it was")
	testenv.Lacks(t, calls, "restart")
	testenv.Equal(t, "the config", h.read(containerdFile), versionThree)
}

func TestTheImageVerifierGetsItsDirectoryBack(t *testing.T) {
	broken := strings.Replace(versionThree, "'/opt/verifiers'", `"/opt/cni/bin"`, 1)
	for before, want := range map[string]string{versionThree: `"/opt/verifiers"`, "": `"/opt/containerd/image-verifier/bin"`} {
		h := newHost(t)
		h.write(containerdFile, broken)
		if before != "" {
			h.write(containerdFile+".before-kubectl-machines", before)
		}
		// A restart that fails is tried again, though the file is right by then.
		h.stub("systemctl", "exit 1")
		h.fails(kubeadm.Repair(cluster()).Text)
		h.stub("systemctl", "")
		testenv.Contains(t, h.run(kubeadm.Repair(cluster()).Text), "systemctl restart containerd")
		testenv.Equal(t, "the config", h.read(containerdFile), strings.Replace(versionThree, "'/opt/verifiers'", want, 1))
		testenv.Equal(t, "a second repair", h.run(kubeadm.Repair(cluster()).Text), "")
	}
}

func TestAContainerdWithoutItsCRIIsNoticed(t *testing.T) {
	h := newHost(t)
	h.write(containerdFile, versionThree)
	h.stub("ctr", "echo io.containerd.grpc.v1 cri linux/amd64 error")
	h.stub("journalctl", "echo 'failed to load plugin: mirrors cannot be set'")
	for range 2 {
		testenv.Contains(t, h.fails(kubeadm.Prepare(cluster(), false).Text), "runs without its CRI: failed to load plugin: mirrors")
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
		wanted := &kubeadm.Cluster{Version: c.kubernetes}
		got := [2]bool{wanted.RunsOnContainerd(c.containerd), wanted.IsTestedOnContainerd(c.containerd)}
		testenv.Equal(t, c.kubernetes+" on "+c.containerd, got, [2]bool{c.runs, c.tested})
	}
	h := newHost(t)
	h.stubContainerd("1.5.9")
	testenv.Contains(t, h.fails(kubeadm.Prepare(cluster(), false).Text), "needs containerd 1.6 or later, and this host gets only 1.5.9")
}

func TestAnUpgradeTakesContainerdAlongUnlessItIsHeld(t *testing.T) {
	for held, upgraded := range map[string]bool{"": true, "containerd.io": false} {
		h := newHost(t)
		h.write("/etc/release", "1.7.28")
		h.stub("containerd", "echo containerd a $(cat /etc/release)")
		h.stub("apt-get", `case "$*" in *--download-only*) ;; *--only-upgrade*) echo 2.2.0 >/etc/release ;; esac`)
		h.stub("apt-cache", "echo '  Candidate: 1:2.2.0-1'")
		h.stub("apt-mark", "echo "+held)
		h.stub("dpkg-query", "echo containerd.io: /usr/bin/containerd")
		h.stub("dpkg", "")
		h.stub("kubeadm", "")
		c := cluster()
		c.Version = "v1.38.0"
		calls, err := h.try(kubeadm.Download(c).Text)
		testenv.Equal(t, "a refusal in "+calls, strings.Contains(calls, "needs containerd 2.0"), !upgraded)
		testenv.Equal(t, "success", err == nil, upgraded)
		testenv.Equal(t, "containerd before the drain", h.read("/etc/release"), "1.7.28")

		h.write("/var/lib/kubelet/kubeadm-flags.env", "")
		calls = h.run(kubeadm.Upgrade(c, &kubeadm.Facts{}, false).Text)
		testenv.Equal(t, "a restart in "+calls, strings.Contains(calls, "restart containerd"), upgraded)
	}
}
