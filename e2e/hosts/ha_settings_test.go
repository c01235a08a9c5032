//go:build e2e

package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const (
	loginAndAudit = "apiServer:\n  auditPolicy: audit.yaml\n  authentication: authn.yaml\n"
	apiManifest   = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	storedConfig  = "get configmap -n kube-system kubeadm-config -o jsonpath={.data}"
	reboot        = "cluster reboot -f cluster.yaml"
)

// losesNoRequest runs a command while a client reads through HAProxy. CI runs other tests beside it, so there the count is only logged.
func (c haCluster) losesNoRequest(line string) testenv.Output {
	c.T.Helper()
	reader := c.StartReader("before", lab.NewConnections)
	output := c.Change(line)
	sent, failures := reader.Stop()
	output.Exits(0)
	c.T.Logf("%d of %d requests have failed", len(failures), sent)
	if !testing.Short() && len(failures) > 0 {
		c.T.Errorf("requests have failed:\n%s", plan.Listed(failures, "\n"))
	}
	return output
}

func (c haCluster) writeAuthentication(username string) {
	c.Write("authn.yaml", fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, audiences: [lab], certificateAuthority: %q}
  claimMappings: {username: %s}
`, c.issuer.URL, c.issuer.CA, username))
}

const subjectAsUsername = `{claim: sub, prefix: "oidc:"}`

// logsInAndAudits asks each host's own API server.
func (c haCluster) logsInAndAudits(nodes ...string) {
	c.T.Helper()
	for _, node := range nodes {
		subject := fmt.Sprint("user-", c.revision())
		ask := fmt.Sprintf("kubectl --server https://%s:6443 --certificate-authority /etc/kubernetes/pki/ca.crt --token %s auth whoami", node, c.issuer.Token(c.T, subject))
		c.Until("a token logs in at "+node, func() bool { return strings.Contains(c.TryOn(node, ask).Stdout, "oidc:"+subject) })
		c.Until("its audit log has the request", func() bool {
			return c.TryOn(node, "grep oidc:"+subject+" /var/log/kubernetes/audit/audit.log").Status == 0
		})
	}
}

func (c haCluster) writeLoginAndAudit(version string) {
	c.Write("audit.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, resources: [{group: authentication.k8s.io}]}]}")
	c.writeAuthentication(subjectAsUsername)
	c.writeFile(version, loginAndAudit)
}

func (c haCluster) createWithLoginAndAudit(*testing.T) {
	c.writeLoginAndAudit("v1.34.3")
	c.Change(apply).Exits(0)
	c.useCluster()
	c.Kubectl("create secret generic before --from-literal=word=kept")
	c.logsInAndAudits(c.nodes...)
	c.Settled(apply)
}

func (c haCluster) turnOnLoginAndAudit(t *testing.T) {
	c.writeLoginAndAudit("v1.33.4")
	testenv.Contains(t, c.Try("machines cluster status -f cluster.yaml").Exits(1).Stdout, "apiServer.args.audit-log-path")
	c.losesNoRequest(apply).Says("restart kube-apiserver", "apiServer.args.audit-log-maxsize", "from (not set) to 100")
	c.logsInAndAudits(c.nodes...)
	c.becomesHealthy()
	c.Settled(apply)
}

func (c haCluster) manifests() (all []string) {
	for _, node := range c.nodes {
		all = append(all, c.On(node, "cat "+apiManifest))
	}
	return append(all, c.Kubectl(storedConfig))
}

func (c haCluster) rollBackArgument(t *testing.T) {
	before := c.manifests()
	c.writeFile("v1.33.4", loginAndAudit+`  args: {tls-cipher-suites: "TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384"}`)
	c.Change(apply).Exits(1).Has("Host node1 failed RolledBack", "Host node2 skipped DependencyFailed").Says("TLS_AES_256_GCM_SHA384 not supported")
	testenv.Equal(t, "the manifests and kubeadm's config", c.manifests(), before)
	c.writeFile("v1.33.4", loginAndAudit)
	c.Change(apply).Exits(0)
	c.becomesHealthy()
	c.Settled(apply)
}

func (c haCluster) rollBackUnattended(t *testing.T) {
	before := c.manifests()
	isChanged := func(string) bool { return c.On("node1", "cat "+apiManifest) != before[0] }
	c.writeAuthentication(`{expression: "claims.("}`)
	c.Interrupt(apply, isChanged)
	c.Until("the host has rolled back by itself", func() bool { return !c.has("node1", "/var/lib/kubectl-machines/undo")("") })
	testenv.Equal(t, "the manifests and kubeadm's config", c.manifests(), before)
	c.logsInAndAudits("node1")

	c.Interrupt(apply, isChanged, func() { c.Start(c.Program("podman", "restart", "--time=0", "node1"))().Exits(0) })
	c.Lab("up", "4")
	c.writeAuthentication(subjectAsUsername)
	c.Change(apply).Exits(0).Says("put back the old settings of kube-apiserver")
	testenv.Equal(t, "the manifests and kubeadm's config", c.manifests(), before)
	c.becomesHealthy()
}

func (c haCluster) renew(*testing.T) {
	c.losesNoRequest("cluster renew-certs -f cluster.yaml")
	c.becomesHealthy()
}

func (c haCluster) bootIDs() (ids []string) {
	for _, node := range c.nodes {
		ids = append(ids, c.On(node, "cat /proc/sys/kernel/random/boot_id"))
	}
	return ids
}

func (c haCluster) reboot(t *testing.T) {
	c.StartAfterReboots()
	c.Settled(reboot + " --if-required")
	before := c.bootIDs()
	const deaf = "/usr/local/sbin/systemctl"
	for _, node := range c.nodes {
		c.On(node, `touch /run/reboot-required; printf '#!/bin/sh\ncase $* in *reboot) exit ;; esac\nexec /bin/systemctl "$@"\n' >`+deaf+"; chmod +x "+deaf)
	}
	c.Change(reboot+" --if-required --timeout=60s").Exits(1).Says("NotRebooted", "its boot ID is still")
	testenv.Equal(t, "the cordoned Nodes", len(strings.Fields(c.Kubectl("get nodes -o name --field-selector spec.unschedulable=true"))), 1)
	testenv.Contains(t, fmt.Sprint(c.status(1).Problems), "RebootUnfinished")
	for _, node := range c.nodes {
		c.On(node, "rm "+deaf)
	}

	reader := c.StartReader("before", lab.NewConnections)
	c.Interrupt(reboot, said("Reboot control planes: 1/3"))
	halfway := c.bootIDs()
	c.Change(reboot).Exits(0)
	_, failures := reader.Stop()
	testenv.Equal(t, "the failed requests", failures, nil)
	for i, id := range c.bootIDs() {
		testenv.Equal(t, c.nodes[i]+" has rebooted", id != before[i], true)
		testenv.Equal(t, c.nodes[i]+" has rebooted only once", halfway[i] == before[i] || halfway[i] == id, true)
	}
	c.works("v1.34.3")
}

func (c haCluster) joinLater(*testing.T) {
	c.Change("node remove node3").Exits(0)
	c.On("node3", "test ! -e /etc/kubernetes/settings; rm -r /var/log/kubernetes/audit")
	c.Change(apply).Exits(0)
	c.logsInAndAudits("node3")
	c.Settled(apply)
}

const etcdArgs = "etcd: {args: {snapshot-count: 5000}}\nscheduler: {args: {bind-address: 0.0.0.0}}"

// changeInRotation states the same endpoint as one of the user's own, which the plugin cannot tell of a restart.
func (c haCluster) changeInRotation(t *testing.T) {
	hosts := []string{"address: node1, roles: [control-plane, worker]", "address: node2, roles: [control-plane, worker]", "address: node3, roles: [control-plane, worker]"}
	c.WriteCluster("packages: install\nendpoint: "+lab.Address(4)+"\n"+loginAndAudit+etcdArgs, hosts...)
	reader := c.StartReader("before", lab.NewConnections)
	c.Change(apply).Exits(0)
	sent, failures := reader.Stop()
	t.Logf("%d of %d requests have failed", len(failures), sent)
	testenv.Equal(t, "some requests have failed", len(failures) > 0, true)
	c.writeFile("v1.34.3", loginAndAudit+etcdArgs)
	c.Change(apply).Exits(0)
}

func (c haCluster) removeSettings(t *testing.T) {
	c.On("node2", `sed -i 's/^    - kube-scheduler$/&\n    - --profiling=false/' /etc/kubernetes/manifests/kube-scheduler.yaml`)
	c.writeFile("v1.34.3", "")
	c.losesNoRequest(apply).Says("from 0.0.0.0 to 127.0.0.1", "from 5000 to 10000")
	c.Settled(apply)
	testenv.Contains(t, c.On("node2", "cat /etc/kubernetes/manifests/*"), "--profiling=false", "--snapshot-count=10000")
	testenv.Lacks(t, strings.Join(c.manifests(), ""), "audit", "authentication-config", "snapshot-count", "0.0.0.0")
	c.becomesHealthy()
}
