package simcloud

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// Answer does to the simulated host and cluster what the script would do to real ones.
func (h *Host) Answer(script string, input io.Reader, output io.Writer) (status byte) {
	if strings.Contains(script, "exec 9>run.lock") {
		_, _ = io.WriteString(output, "ready\n")
		_, _ = io.Copy(io.Discard, input)
		return 0
	}
	if sshd.Calls(script, "observe") {
		_, _ = io.WriteString(output, "run=\n")
	}
	facts, err := h.run(script)
	if err != nil {
		h.cloud.T.Logf("%s: %v", h.Name, err)
		return 1
	}
	facts.Print(output)
	return 0
}

func (h *Host) run(script string) (sshd.Facts, error) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	cluster := h.cloud.cluster
	switch calls := func(function string) bool { return sshd.Calls(script, function) }; {
	case calls("observe"):
		return h.facts(), nil
	case calls("make_host_key"):
		return h.newKeyFacts(variable(script, "address")), nil
	case calls("use_host_key"):
		h.hostKey = h.nextKey
	case calls("authorize"):
		h.authorized = strings.Split(variable(script, "lines"), "\n")
	case calls("init_cluster"):
		if err := cluster.initialize(variable(script, "config")); err != nil {
			return nil, err
		}
		return nil, h.join(script, true)
	case calls("join_cluster"):
		return nil, h.join(script, strings.Contains(variable(script, "config"), "controlPlane:"))
	case calls("reset_host"):
		h.marker, h.controlPlane = "", false
	case calls("list_members"):
		return cluster.memberFacts(), nil
	case calls("remove_member"):
		cluster.members = slices.DeleteFunc(cluster.members, func(member *Host) bool { return fmt.Sprint(member.ID) == variable(script, "member") })
	case calls(`mark "$marker"`):
		h.marker = variable(script, "marker")
	case strings.Contains(script, "\nsay_file 0 "):
		return sharedFiles(), nil
	case strings.Contains(script, "getent ahosts"):
		return sshd.Facts{"address": variable(script, "name")}, nil
	default:
		return nil, fmt.Errorf("cannot simulate the script that ends in %q", script[max(0, len(script)-600):])
	}
	return nil, nil
}

// variable returns the last value that the script sets. None of those that matter here has a quote in it.
func variable(script, name string) string {
	all := regexp.MustCompile(`(?m)^`+name+`=('[^']*'|.*)`).FindAllStringSubmatch(script, -1)
	return strings.Trim(all[len(all)-1][1], "'")
}

func (h *Host) newKeyFacts(address string) sshd.Facts {
	facts := sshd.Facts{"key": sshd.File(string(ssh.MarshalAuthorizedKey(h.nextKey.PublicKey())))}
	if h.Private.String() == address && h.Name != h.cloud.withoutInterface {
		facts["address"] = address
	}
	return facts
}

// BreakInterface has the private interface of the server with that name never come up. An empty name ends that.
func (c *Cloud) BreakInterface(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withoutInterface = name
}

func (h *Host) join(script string, controlPlane bool) error {
	h.marker = variable(script, "ended")
	h.controlPlane = controlPlane
	tainted := strings.Contains(variable(script, "config"), "key: node-role.kubernetes.io/control-plane")
	return h.cloud.cluster.register(h, tainted)
}

func (h *Host) machineID() string { return fmt.Sprintf("%032x", h.ID) }

func (h *Host) facts() sshd.Facts {
	facts := sshd.FreshFacts(h.Name, h.machineID())
	facts["now"] = fmt.Sprint(time.Now().Unix())
	facts["address"] = fmt.Sprintf("eth0 %s/32\nenp7s0 %s/32", h.Public, h.Private)
	for _, line := range h.authorized {
		if key, isOurs := strings.CutSuffix(line, " kubectl-machines"); isOurs {
			facts["adminKey"] += key + "\n"
		}
	}
	if h.marker == "" {
		return facts
	}
	cluster := h.cloud.cluster
	facts["mark"] = sshd.File(h.marker)
	facts["ca"] = sshd.File(cluster.ca)
	facts["kubeletConf"] = sshd.File(cluster.kubeconfig)
	facts["file"] = "/etc/kubernetes/kubelet.conf\n/etc/cni/net.d/10-simulated.conf"
	if h.controlPlane {
		facts["file"] += "\n/etc/kubernetes/manifests/kube-apiserver.yaml"
		facts["adminConf"] = facts["kubeletConf"]
		facts["servingCert"] = sshd.File(cluster.servingCert)
		facts["apiServer"] = sshd.File(fmt.Sprintf(`{spec: {containers: [{image: "kube-apiserver:v1.34.3", command: [--advertise-address=%s]}]}}`, h.Private))
	}
	return facts
}

func sharedFiles() sshd.Facts {
	const most = 10
	facts := sshd.Facts{}
	for i := range most {
		facts[fmt.Sprint(i)] = sshd.File("a key")
	}
	return facts
}
