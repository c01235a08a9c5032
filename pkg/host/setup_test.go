package host_test

import (
	"os"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

func software() host.Software { return host.Software{Version: "v1.34.3"} }

// prepare also shows that a second run changes nothing.
func prepare(h stubhost.Host, wanted host.Software) (calls string) {
	h.Helper()
	calls = h.Succeeds(wanted.Prepare(true).Text)
	testenv.Lacks(h, h.Succeeds(wanted.Prepare(true).Text), "restart", "mask", "modprobe", "setenforce", "swapoff", "install")
	return calls
}

func TestWhatWorksIsLeftAlone(t *testing.T) {
	h := stubhost.New(t)
	h.Stub("cloud-init", "exit 2")
	calls := prepare(h, software())
	testenv.Contains(t, calls, "cloud-init status --wait")
	testenv.Lacks(t, calls, "restart")
	testenv.Equal(t, "containerd's config", h.Read("/etc/containerd/config.toml"), stubhost.GoodContainerd)
}

func TestModulesAndSysctlsAreSetAndKept(t *testing.T) {
	h := stubhost.New(t)
	testenv.Must(t, os.RemoveAll(h.Root+"/proc/sys/net/bridge"))
	h.Write("/proc/sys/net/ipv4/ip_forward", "0\n")
	h.Write("/proc/sys/net/ipv6/conf/all/forwarding", "0\n")
	h.Write("/proc/sys/net/ipv6/conf/eth0.1/accept_ra", "1\n")
	h.Stub("ip", "echo default via fe80::1 dev eth0.1 metric 1024")
	h.Stub("modprobe", "mkdir /proc/sys/net/bridge")
	wanted := software()
	wanted.IPv6 = true
	testenv.Contains(t, prepare(h, wanted), "modprobe br_netfilter")
	testenv.Equal(t, "forwarding", h.Read("/proc/sys/net/ipv4/ip_forward")+h.Read("/proc/sys/net/ipv6/conf/all/forwarding"), "1\n1\n")
	testenv.Contains(t, h.Read("/etc/sysctl.d/zz-kubectl-machines.conf"), "net/ipv4/ip_forward=1\n", "net/bridge/bridge-nf-call-ip6tables=1\n", "eth0.1/accept_ra=2\n")
	testenv.Contains(t, h.Read("/etc/modules-load.d/kubectl-machines.conf"), "br_netfilter\n")
}

func TestSwapAndSELinux(t *testing.T) {
	h := stubhost.New(t)
	const others = "UUID=1  /     ext4 defaults 0 1\n# /old none swap sw 0 0\n/dev/sdb /swap xfs defaults 0 0\n"
	h.Write("/etc/fstab", others+"/swap.img\tnone\tswap\tsw\t0\t0\n")
	h.Write("/proc/swaps", "Filename\n/dev/zram0 partition\n")
	h.Stub("swapoff", "echo Filename >/proc/swaps")
	h.Stub("systemctl", `[ $1 != list-units ] || echo dev-zram0.swap loaded active`)
	h.Write("/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=targeted\n")
	h.Stub("getenforce", "[ -e /etc/permissive ] && echo Permissive || echo Enforcing")
	h.Stub("setenforce", "touch /etc/permissive")
	testenv.Contains(t, prepare(h, software()), "mask --quiet swap.target", "mask --quiet dev-zram0.swap", "setenforce 0")
	testenv.Equal(t, "fstab", h.Read("/etc/fstab"), others+"#/swap.img\tnone\tswap\tsw\t0\t0\n")
	testenv.Equal(t, "SELinux", h.Read("/etc/selinux/config"), "SELINUX=permissive\nSELINUXTYPE=targeted\n")
}

func TestPackages(t *testing.T) {
	lacking := func() stubhost.Host {
		h := stubhost.New(t)
		h.Stub("kubelet", "cat /etc/installed")
		h.Stub("curl", "echo fetched")
		return h
	}
	const installs = `case "$*" in *install*kubelet*) echo Kubernetes v1.34.3 >/etc/installed ;; esac`
	h := lacking()
	testenv.Must(t, os.Rename(h.Root+"/bin/containerd", h.Root+"/etc/packaged"))
	h.Stub("dnf", installs+"\n"+`[ "$*" != "install --assumeyes containerd" ] || cp /etc/packaged `+h.Root+"/bin/containerd")
	testenv.Contains(t, prepare(h, software()), "docker-ce.repo", "kubeadm-1.34.3 kubelet-1.34.3 kubectl-1.34.3")
	testenv.Contains(t, h.Read("/etc/yum.repos.d/kubernetes.repo"), "baseurl=https://pkgs.k8s.io/core:/stable:/v1.34/rpm/\n", "gpgcheck=1", "exclude=kubeadm kubelet kubectl")

	h = lacking()
	h.Stub("apt-get", "[ -e /etc/waited ] || { echo 'E: Could not get lock'; exit 100; }\n"+installs)
	for name, code := range map[string]string{"sleep": "touch /etc/waited", "dpkg": "", "apt-mark": ""} {
		h.Stub(name, code)
	}
	wanted := software()
	wanted.Packages.Preinstalled = true
	calls, err := h.Try(wanted.Prepare(false).Text)
	testenv.Lacks(t, calls, "apt-get")
	if err == nil {
		t.Error("missing packages were not noticed")
	}
	wanted.Packages = clusterfile.Packages{Repository: "http://127.0.0.1:1/it's/"}
	testenv.Contains(t, prepare(h, wanted), "sleep", "kubelet=1.34.3-*", "apt-mark hold kubeadm kubelet kubectl")
	testenv.Contains(t, h.Read("/etc/apt/sources.list.d/kubernetes.list"), "signed-by=", " http://127.0.0.1:1/it's/v1.34/deb/ /\n")
}

func TestRenamingEditsOnlyTheOldName(t *testing.T) {
	const others = "127.0.0.1 localhost\n10.0.0.1 node10 nodex1\n# node.1\n"
	for old, want := range map[string]string{
		"node.1":    others + "127.0.1.1 new alias\n",
		"localhost": others + "127.0.1.1\tNODE.1 alias\n127.0.1.1 new\n",
		"$(id);'":   others + "127.0.1.1\tNODE.1 alias\n127.0.1.1 new\n",
	} {
		h := stubhost.New(t)
		h.Write("/etc/hosts", others+"127.0.1.1\tNODE.1 alias\n")
		h.Write("/etc/cloud/name", old)
		h.Stub("uname", "cat /etc/cloud/name")
		h.Stub("hostnamectl", "")
		testenv.Equal(t, "the calls", h.Succeeds(host.Rename("new").Text), "uname -n\nhostnamectl set-hostname new\n")
		testenv.Equal(t, "/etc/hosts", h.Read("/etc/hosts"), want)
		testenv.Contains(t, h.Read("/etc/cloud/cloud.cfg.d/99-kubectl-machines.cfg"), "preserve_hostname: true")
	}
}

func TestMissingKernelModulesAreInstalled(t *testing.T) {
	h := stubhost.New(t)
	testenv.Must(t, os.RemoveAll(h.Root+"/proc/sys/net/bridge"))
	h.Stub("uname", "echo 6.12.0-55.el10.x86_64")
	h.Stub("rpm", "echo kernel-modules-extra-6.12.0-124.el10.x86_64")
	h.Stub("modprobe", "[ -e /etc/modules ] && mkdir /proc/sys/net/bridge")
	h.Stub("dnf", "exit 1")
	testenv.Contains(t, h.Fails(software().Prepare(false).Text), "upgrade the kernel, and reboot")
	h.Stub("dnf", "touch /etc/modules")
	testenv.Contains(t, prepare(h, software()), "--assumeyes kernel-modules-extra-6.12.0-55.el10.x86_64", "--assumeyes kernel-modules-extra-6.12.0-124.")
}

func TestTheOldestMinorGetsConntrack(t *testing.T) {
	h := stubhost.New(t)
	h.Stub("kubeadm", "echo v1.31.9")
	h.Stub("kubelet", "echo Kubernetes v1.31.9")
	h.Stub("dnf", `[ "$*" != "install --assumeyes conntrack-tools" ] || cp `+h.Root+"/bin/curl "+h.Root+"/bin/conntrack")
	wanted := software()
	wanted.Version = "v1.31.9"
	testenv.Contains(t, prepare(h, wanted), "conntrack-tools")
}
