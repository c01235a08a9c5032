//go:build e2e

package hosts

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const (
	rotateKey        = "cluster rotate-key -f cluster.yaml"
	defragment       = "cluster defragment -f cluster.yaml"
	encryptionConfig = "/etc/kubernetes/encryption/config.yaml"
	secretCount      = 1000
)

// keyedCluster is control planes behind HAProxy on node4, with Secrets in the default namespace.
type keyedCluster struct {
	user
	nodes []string
	// oldKey is the first key's secret, and newKey the name of the one that the first run has made.
	oldKey, newKey string
}

func TestTheKeyIsRotatedAndAFullEtcdIsDefragmented(t *testing.T) {
	slow(t)
	c := &keyedCluster{user: user{lab.Hosts(t, 4)}}
	c.Step("two control planes with Secrets", c.create)
	c.Step("a third joins a rotation that has stopped before its first restart", c.joinHalfway)
	c.Step("the rotation is killed at each restart", func(*testing.T) {
		c.killAt("promoted", c.nodes...)
	})
	c.Step("it is killed while it rewrites, and API servers restart", c.killRewrite)
	c.Step("it stops before its last restart, and then finishes", c.finish)
	c.Step("etcd is full", c.fillEtcd)
	c.Step("certificates are renewed", func(*testing.T) {
		c.Change("cluster renew-certs -f cluster.yaml").Exits(0)
		c.allRead()
	})
}

func (c *keyedCluster) grow(nodes ...string) {
	c.nodes = append(c.nodes, nodes...)
	hosts := []string{"address: node4, roles: [load-balancer]"}
	for _, node := range c.nodes {
		hosts = append(hosts, "address: "+node+", roles: [control-plane, worker]")
	}
	c.WriteCluster("", hosts...)
	c.Change(apply).Exits(0)
}

func (c *keyedCluster) create(*testing.T) {
	c.grow("node1", "node2")
	c.useCluster()
	var secrets strings.Builder
	for i := range secretCount {
		fmt.Fprintf(&secrets, "---\n{apiVersion: v1, kind: Secret, metadata: {name: s%04d}, immutable: %t, stringData: {word: kept}}\n", i, i%2 == 0)
	}
	c.Write("secrets.yaml", secrets.String())
	c.Kubectl("create --validate=false -f secrets.yaml")
	c.oldKey = c.On("node1", `sed -n 's/.*secret: "\([^"]*\)".*/\1/p' `+encryptionConfig)
}

// direct asks one API server, and not the load balancer.
func (c *keyedCluster) direct(node, line string) testenv.Output {
	return c.Try(line, "--server", "https://"+lab.Address(int(node[len(node)-1]-'0'))+":6443", "--request-timeout=30s")
}

// allRead fails the test unless every API server reads every Secret. One that cannot decrypt a Secret lists none.
func (c *keyedCluster) allRead() {
	c.T.Helper()
	for _, node := range c.nodes {
		// The step of a run that was killed finishes on its host.
		c.On(node, "flock -s /run/kubectl-machines/step.lock true")
		c.Until(node+" is ready", func() bool { return c.direct(node, "get --raw /readyz").Status == 0 })
		words := c.direct(node, "get --raw /api/v1/namespaces/default/secrets").Exits(0).Stdout
		testenv.Equal(c.T, "the Secrets that "+node+" reads", strings.Count(words, `"word":"a2VwdA=="`), secretCount)
	}
}

func (c *keyedCluster) isAt(node, stage string) bool {
	return strings.HasSuffix(c.On(node, "head -n 1 "+encryptionConfig), stage+" "+c.newKey)
}

// killAt kills one run for each host, as soon as that has the file of the stage.
func (c *keyedCluster) killAt(stage string, nodes ...string) {
	for _, node := range nodes {
		restarts := c.apiServerOf(node)
		c.Interrupt(rotateKey, func(string) bool { return c.isAt(node, stage) && c.apiServerOf(node) != restarts })
		c.allRead()
	}
}

func (c *keyedCluster) apiServerOf(node string) string {
	return c.TryOn(node, "pidof kube-apiserver").Stdout
}

// dieBeforeRestart runs a rotation whose step on the host is killed after it has written the file.
func (c *keyedCluster) dieBeforeRestart(node string) {
	c.On(node, `printf '%s\n' '#!/bin/sh' 'case "$*" in *"tasks kill"*) kill -9 $PPID ;; *) exec /usr/bin/ctr "$@" ;; esac' >/usr/local/sbin/ctr; chmod +x /usr/local/sbin/ctr`)
	defer c.On(node, "rm /usr/local/sbin/ctr")
	output := c.Change(rotateKey).Exits(1).Has("Host " + node + " failed CommandFailed")
	testenv.Lacks(c.T, output.Stdout+output.Stderr, c.oldKey)
}

func (c *keyedCluster) isHalfDone() {
	c.T.Helper()
	testenv.Contains(c.T, fmt.Sprint(c.status(1).Problems), "RotationUnfinished", c.newKey)
}

func (c *keyedCluster) joinHalfway(*testing.T) {
	c.dieBeforeRestart("node1")
	c.newKey = c.On("node1", "awk 'NR == 1 { print $NF }' "+encryptionConfig)
	c.isHalfDone()
	c.allRead()
	c.grow("node3")
	c.allRead()
	// It has started with node1's file, so it needs no restart for this stage.
	c.killAt("added", "node1", "node2")
}

// rewritten counts the Secrets in etcd that have the new key.
func (c *keyedCluster) rewritten() (count int) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	values := c.On("node3", fmt.Sprintf(`cd /etc/kubernetes/pki/etcd
curl -s --cacert ca.crt --cert peer.crt --key peer.key -d '{"key": %q, "range_end": %q}' https://127.0.0.1:2379/v3/kv/range`,
		encode("/registry/secrets/default/"), encode("/registry/secrets/default0")))
	// base64 takes three bytes at a time.
	prefix := "k8s:enc:secretbox:v1:" + c.newKey
	return strings.Count(values, `"value":"`+encode(prefix[:len(prefix)/3*3]))
}

func (c *keyedCluster) killAPIServer(node string) { c.On(node, "kill -9 $(pidof kube-apiserver)") }

func (c *keyedCluster) killRewrite(t *testing.T) {
	c.Interrupt(rotateKey+" --concurrency 1", func(string) bool { return c.rewritten() > 0 })
	first := c.rewritten()
	if first == secretCount {
		t.Fatal("the rewrite has ended before the kill")
	}
	c.killAPIServer("node2")
	c.allRead()

	// The run talks to the first API server, and goes on with another.
	killFirst := sync.OnceFunc(func() { c.killAPIServer("node1") })
	c.Interrupt(rotateKey+" --concurrency 1", func(string) bool {
		if c.rewritten() > first+1 {
			killFirst()
		}
		return c.isAt("node1", "finished")
	})
	testenv.Equal(t, "the Secrets with the new key", c.rewritten(), secretCount)
	c.allRead()
	c.killAt("finished", "node2")
}

func (c *keyedCluster) finish(t *testing.T) {
	c.dieBeforeRestart("node3")
	testenv.Equal(t, "the last file is written", c.isAt("node3", "finished"), true)
	c.isHalfDone()

	// Before 1.34 an API server does not tell what it has loaded.
	for _, node := range c.nodes {
		c.On(node, `printf '%s\n' '#!/bin/sh' 'case "$*" in *6443/metrics) ;; *) exec /usr/bin/curl "$@" ;; esac' >/usr/local/sbin/curl; chmod +x /usr/local/sbin/curl`)
	}
	c.isHalfDone()
	testenv.Equal(t, "the last run's steps", len(c.Change(rotateKey).Exits(0).Has("Host node3 done").Results()), 1)
	c.allRead()
	for _, node := range c.nodes {
		testenv.Equal(t, "the file of "+node, c.isAt(node, "finished"), true)
		testenv.Lacks(t, c.On(node, "cat "+encryptionConfig), c.oldKey)
		testenv.Contains(t, c.On(node, "cat "+encryptionConfig+".*.old"), c.oldKey)
		c.On(node, "rm /usr/local/sbin/curl")
	}
	c.becomesHealthy()
}

func (c *keyedCluster) fillEtcd(t *testing.T) {
	const quota = 48 << 20
	c.On("node3", fmt.Sprintf(`sed 's/^    - etcd$/&\n    - --quota-backend-bytes=%d/' /etc/kubernetes/manifests/etcd.yaml >/etc/kubernetes/etcd.yaml
mv /etc/kubernetes/etcd.yaml /etc/kubernetes/manifests`, quota))
	c.Until("node3 has the small quota", func() bool {
		status := c.Try("machines cluster status -f cluster.yaml")
		return status.Status == 0 && strings.Contains(status.Stdout, "of 48.0 MiB")
	})
	c.Write("big", strings.Repeat("x", 1000_000))
	c.Kubectl("create configmap big --from-file=big")
	writes := 0
	c.Until("etcd is full", func() bool {
		writes++
		return strings.Contains(c.direct("node3", fmt.Sprint("label configmap big --overwrite write=", writes)).Stderr, "database space exceeded")
	})
	problems := fmt.Sprint(c.status(1).Problems)
	testenv.Contains(t, problems, "NOSPACE", "node3", "cluster defragment")
	testenv.Lacks(t, problems, "quorum")
	c.Change(rotateKey).Exits(1).Says("NOSPACE")

	members := func() (ids []string) {
		for _, node := range c.nodes {
			ids = append(ids, c.On(node, "pidof etcd"))
		}
		return ids
	}
	before := members()
	c.Change(defragment).Exits(0).Has("Host node1 done", "Host node2 done", "Host node3 done", "Alarm NOSPACE done")
	testenv.Equal(t, "etcd's processes", members(), before)
	c.Kubectl("create configmap after")
	c.Settled(defragment)
	c.becomesHealthy()
}
