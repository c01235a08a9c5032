package kubeadm_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// host is a directory that stands for a host's root, and stubs for the programs that a container cannot run.
type host struct {
	*testing.T
	root string
}

const goodContainerd = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
cni.bin_dir = "/opt/cni/bin"
containerd = {default_runtime_name = "runc", runtimes.runc.options.SystemdCgroup = true}
`

func newHost(t *testing.T) host {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts are for Linux")
	}
	h := host{t, t.TempDir()}
	testenv.Must(t, os.Mkdir(h.root+"/bin", 0o700))
	for name := range strings.FieldsSeq("awk cat chmod chown cp cut date grep head install mkdir mv readlink rm sed sh sort stat sync tail touch tr") {
		path, err := exec.LookPath(name)
		testenv.Must(t, cmp.Or(err, os.Symlink(path, h.root+"/bin/"+name)))
	}
	h.write("/proc/sys/net/ipv4/ip_forward", "1\n")
	h.write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1\n")
	h.write("/etc/containerd/config.toml", goodContainerd)
	h.stubContainerd("1.7.28")
	h.stub("ctr", "echo io.containerd.grpc.v1 cri linux/amd64 ok")
	h.stub("kubeadm", `case $1 in version) echo v1.34.3 ;; config) echo registry.k8s.io/pause:3.10.1 ;; *) cp $3 /etc/given.yaml ;; esac`)
	h.stub("kubelet", "echo Kubernetes v1.34.3")
	h.stub("curl", "")
	h.stub("systemctl", "")
	return h
}

// stubContainerd has no defaults, so its dump is the file. e2e/hosts has the real ones.
func (h host) stubContainerd(release string) {
	h.stub("containerd", `case $1 in --version) echo containerd example.com/containerd v`+release+` abc ;; *) cat /etc/containerd/config.toml ;; esac`)
}

var rooted = regexp.MustCompile(`([ =>"'(])/(etc|proc|var|run)/`)

func (h host) inRoot(code string) string { return rooted.ReplaceAllString(code, "${1}"+h.root+"/$2/") }

func (h host) write(path, content string) {
	testenv.Must(h, os.MkdirAll(filepath.Dir(h.root+path), 0o700))
	testenv.Must(h, os.WriteFile(h.root+path, []byte(content), 0o700))
}

func (h host) read(path string) string {
	return strings.ReplaceAll(testenv.ReadFile(h, h.root+path), h.root, "")
}

func (h host) stub(name, code string) {
	h.write("/bin/"+name, "#!/bin/sh\necho "+name+` "$@" >>`+h.root+"/calls\n"+h.inRoot(code))
}

func (h host) try(script string) (calls string, err error) {
	h.write("/calls", "")
	shell := exec.CommandContext(h.Context(), "sh", "-euc", h.inRoot(script))
	shell.Env = []string{"PATH=" + h.root + "/bin"}
	output, err := shell.CombinedOutput()
	return h.read("/calls") + string(output), err
}

func (h host) run(script string) (calls string) {
	h.Helper()
	calls, err := h.try(script)
	if err != nil {
		h.Fatalf("%v\n%s", err, calls)
	}
	return calls
}

// fails is run for a script that must not succeed.
func (h host) fails(script string) (calls string) {
	h.Helper()
	calls, err := h.try(script)
	if err == nil {
		h.Fatalf("it succeeded:\n%s", calls)
	}
	return calls
}

func cluster() *kubeadm.Cluster {
	return &kubeadm.Cluster{
		Name: "1234", Version: "v1.34.3", Endpoint: "[fd00::1]:6443", PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/12",
		CertSANs: []string{"*.example.com"}, Pins: []string{"sha256:" + strings.Repeat("0", 64)},
	}
}

// prepare also shows that a second run changes nothing.
func (h host) prepare(c *kubeadm.Cluster) (calls string) {
	h.Helper()
	calls = h.run(kubeadm.Prepare(c, true).Text)
	testenv.Lacks(h, h.run(kubeadm.Prepare(c, true).Text), "restart", "mask", "modprobe", "setenforce", "swapoff", "install")
	return calls
}

func TestWhatWorksIsLeftAlone(t *testing.T) {
	h := newHost(t)
	h.stub("cloud-init", "exit 2")
	calls := h.prepare(cluster())
	testenv.Contains(t, calls, "cloud-init status --wait")
	testenv.Lacks(t, calls, "restart")
	testenv.Equal(t, "containerd's config", h.read("/etc/containerd/config.toml"), goodContainerd)
}

func TestModulesAndSysctlsAreSetAndKept(t *testing.T) {
	h := newHost(t)
	testenv.Must(t, os.RemoveAll(h.root+"/proc/sys/net/bridge"))
	h.write("/proc/sys/net/ipv4/ip_forward", "0\n")
	h.write("/proc/sys/net/ipv6/conf/all/forwarding", "0\n")
	h.write("/proc/sys/net/ipv6/conf/eth0.1/accept_ra", "1\n")
	h.stub("ip", "echo default via fe80::1 dev eth0.1 metric 1024")
	h.stub("modprobe", "mkdir /proc/sys/net/bridge")
	c := cluster()
	c.PodCIDR += ",fd00:1::/56"
	testenv.Contains(t, h.prepare(c), "modprobe br_netfilter")
	testenv.Equal(t, "forwarding", h.read("/proc/sys/net/ipv4/ip_forward")+h.read("/proc/sys/net/ipv6/conf/all/forwarding"), "1\n1\n")
	testenv.Contains(t, h.read("/etc/sysctl.d/zz-kubectl-machines.conf"), "net/ipv4/ip_forward=1\n", "net/bridge/bridge-nf-call-ip6tables=1\n", "eth0.1/accept_ra=2\n")
	testenv.Contains(t, h.read("/etc/modules-load.d/kubectl-machines.conf"), "br_netfilter\n")
}

func TestSwapAndSELinux(t *testing.T) {
	h := newHost(t)
	const others = "UUID=1  /     ext4 defaults 0 1\n# /old none swap sw 0 0\n/dev/sdb /swap xfs defaults 0 0\n"
	h.write("/etc/fstab", others+"/swap.img\tnone\tswap\tsw\t0\t0\n")
	h.write("/proc/swaps", "Filename\n/dev/zram0 partition\n")
	h.stub("swapoff", "echo Filename >/proc/swaps")
	h.stub("systemctl", `[ $1 != list-units ] || echo dev-zram0.swap loaded active`)
	h.write("/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=targeted\n")
	h.stub("getenforce", "[ -e /etc/permissive ] && echo Permissive || echo Enforcing")
	h.stub("setenforce", "touch /etc/permissive")
	testenv.Contains(t, h.prepare(cluster()), "mask --quiet swap.target", "mask --quiet dev-zram0.swap", "setenforce 0")
	testenv.Equal(t, "fstab", h.read("/etc/fstab"), others+"#/swap.img\tnone\tswap\tsw\t0\t0\n")
	testenv.Equal(t, "SELinux", h.read("/etc/selinux/config"), "SELINUX=permissive\nSELINUXTYPE=targeted\n")
}

func TestPackages(t *testing.T) {
	lacking := func() host {
		h := newHost(t)
		h.stub("kubelet", "cat /etc/installed")
		h.stub("curl", "echo fetched")
		return h
	}
	const installs = `case "$*" in *install*kubelet*) echo Kubernetes v1.34.3 >/etc/installed ;; esac`
	h := lacking()
	testenv.Must(t, os.Rename(h.root+"/bin/containerd", h.root+"/etc/packaged"))
	h.stub("dnf", installs+"\n"+`[ "$*" != "install --assumeyes containerd" ] || cp /etc/packaged `+h.root+"/bin/containerd")
	testenv.Contains(t, h.prepare(cluster()), "docker-ce.repo", "kubeadm-1.34.3 kubelet-1.34.3 kubectl-1.34.3")
	testenv.Contains(t, h.read("/etc/yum.repos.d/kubernetes.repo"), "baseurl=https://pkgs.k8s.io/core:/stable:/v1.34/rpm/\n", "gpgcheck=1", "exclude=kubeadm kubelet kubectl")

	h = lacking()
	h.stub("apt-get", "[ -e /etc/waited ] || { echo 'E: Could not get lock'; exit 100; }\n"+installs)
	for name, code := range map[string]string{"sleep": "touch /etc/waited", "dpkg": "", "apt-mark": ""} {
		h.stub(name, code)
	}
	c := cluster()
	c.Packages.Preinstalled = true
	calls, err := h.try(kubeadm.Prepare(c, false).Text)
	if testenv.Lacks(t, calls, "apt-get"); err == nil {
		t.Error("missing packages were not noticed")
	}
	c.Packages = clusterfile.Packages{Repository: "http://127.0.0.1:1/it's/"}
	testenv.Contains(t, h.prepare(c), "sleep", "kubelet=1.34.3-*", "apt-mark hold kubeadm kubelet kubectl")
	testenv.Contains(t, h.read("/etc/apt/sources.list.d/kubernetes.list"), "signed-by=", " http://127.0.0.1:1/it's/v1.34/deb/ /\n")
}

func TestRenamingEditsOnlyTheOldName(t *testing.T) {
	const others = "127.0.0.1 localhost\n10.0.0.1 node10 nodex1\n# node.1\n"
	for old, want := range map[string]string{
		"node.1":    others + "127.0.1.1 new alias\n",
		"localhost": others + "127.0.1.1\tNODE.1 alias\n127.0.1.1 new\n",
		"$(id);'":   others + "127.0.1.1\tNODE.1 alias\n127.0.1.1 new\n",
	} {
		h := newHost(t)
		h.write("/etc/hosts", others+"127.0.1.1\tNODE.1 alias\n")
		h.write("/etc/cloud/name", old)
		h.stub("uname", "cat /etc/cloud/name")
		h.stub("hostnamectl", "")
		testenv.Equal(t, "the calls", h.run(kubeadm.Rename("new").Text), "uname -n\nhostnamectl set-hostname new\n")
		testenv.Equal(t, "/etc/hosts", h.read("/etc/hosts"), want)
		testenv.Contains(t, h.read("/etc/cloud/cloud.cfg.d/99-kubectl-machines.cfg"), "preserve_hostname: true")
	}
}

func TestABadBalancerConfigIsNotLoaded(t *testing.T) {
	h := newHost(t)
	const own = "global\n    daemon\n\nlisten web\n    bind :80\n"
	h.write("/etc/haproxy/haproxy.cfg", own)
	h.stub("haproxy", "! grep -q bad $3")
	h.run(kubeadm.Balance(cluster(), map[string]string{"a": "fd00::2"}).Text)
	good := h.read("/etc/haproxy/haproxy.cfg")
	testenv.Contains(t, good, own, "server a [fd00::2]:6443")
	calls, _ := h.try(kubeadm.Balance(cluster(), map[string]string{"bad": "fd00::3"}).Text)
	testenv.Lacks(t, calls, "reload")
	testenv.Equal(t, "the config", h.read("/etc/haproxy/haproxy.cfg"), good)
	testenv.Lacks(t, h.run(kubeadm.Balance(cluster(), nil).Text), "disable")
	testenv.Equal(t, "the config", strings.TrimSpace(h.read("/etc/haproxy/haproxy.cfg")), strings.TrimSpace(own))
}

func TestKubeadmAcceptsTheConfigsAndSecretsStayOutOfArguments(t *testing.T) {
	assets, err := exec.CommandContext(t.Context(), "sh", "../../hack/assets.sh").Output()
	testenv.Must(t, err)
	program := filepath.Join(strings.TrimSpace(string(assets)), "kubeadm")
	if _, err := os.Stat(program); err != nil {
		t.Skip("needs kubeadm beside kube-apiserver")
	}
	token := kubeadm.NewToken(time.Hour, "")
	worker := kubeadm.Node{Name: "1234", IP: "10.0.0.2", ExternalCloud: true, Labels: map[string]string{"a": "1"}, Taints: []corev1.Taint{{Key: "gpu", Value: "true", Effect: "NoSchedule"}}}
	controlPlane, pool := kubeadm.Node{Name: "cp", IP: "10.0.0.3,fd00::3", ControlPlane: true}, worker
	pool.Network = netip.MustParsePrefix("10.0.0.0/16")
	userData, err := kubeadm.CloudInit(cluster(), pool, token)
	testenv.Must(t, err)
	for script, want := range map[string]string{
		kubeadm.Init(cluster(), controlPlane).Text:             "taints: []",
		kubeadm.Join(cluster(), controlPlane, token, nil).Text: "advertiseAddress: 10.0.0.3\n",
		kubeadm.Join(cluster(), worker, token, nil).Text:       "name: cloud-provider\n    value: external",
		userData: "name: 'box-1'",
	} {
		h := newHost(t)
		h.stub("uname", "echo BOX-1")
		h.stub("ip", "echo '3: enp7s0    inet 10.0.0.9/32 scope global'")
		h.stub("kubeadm", `case $1 in version) echo v1.34.3 ;; init | join) cp $3 /etc/given.yaml ;; esac`)
		testenv.Lacks(t, h.run(script), token.String(), "kminit.")
		testenv.Contains(t, h.read("/etc/given.yaml"), want, "hostname-override")
		if output, err := exec.CommandContext(t.Context(), program, "config", "validate", "--config", h.root+"/etc/given.yaml").CombinedOutput(); err != nil {
			t.Errorf("%s\n%s", output, h.read("/etc/given.yaml"))
		}
		if _, err := os.Stat(h.root + "/run/kubectl-machines/kubeadm.yaml"); err == nil {
			t.Error("the config with the token is left on the host")
		}
		testenv.Contains(t, h.read("/var/lib/kubectl-machines/host.json"), `{"format":1,"cluster":"1234","stage":"done"`)
	}
}

func TestANewServerJoinsUnderItsWholeName(t *testing.T) {
	userData, err := kubeadm.CloudInit(cluster(), kubeadm.Node{ExternalCloud: true}, kubeadm.NewToken(time.Hour, ""))
	testenv.Must(t, err)
	for metadata, want := range map[string]string{"w1.example.com": "w1.example.com", "renamed.example.com": "w1"} {
		h := newHost(t)
		h.stub("uname", "echo w1")
		h.stub("cloud-init", "echo "+metadata)
		h.run(userData)
		testenv.Contains(t, h.read("/etc/given.yaml"), "name: '"+want+"'")
	}
}

func TestCompressedUserDataUnpacksItself(t *testing.T) {
	said, err := exec.CommandContext(t.Context(), "sh", "-c", kubeadm.Compressed("#!/bin/sh\nx='$(a) \"b'\necho \"$x\"\nexit 3\n")).Output()
	testenv.Equal(t, "the output", fmt.Sprint(string(said), err), "$(a) \"b\nexit status 3")
}

func TestTheEncryptionKeyIsNeverOverwritten(t *testing.T) {
	h := newHost(t)
	const path = "/etc/kubernetes/encryption/config.yaml"
	h.stub("kubeadm", "")
	h.run(kubeadm.Init(cluster(), kubeadm.Node{}).Text)
	key := h.read(path)
	info, err := os.Stat(h.root + path)
	testenv.Must(t, err)
	testenv.Equal(t, "its mode", info.Mode(), 0o600)
	h.run(kubeadm.Init(cluster(), kubeadm.Node{}).Text)
	testenv.Equal(t, "the key", h.read(path), key)
}
