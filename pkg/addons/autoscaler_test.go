package addons_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func (c *cluster) joinTokens() int {
	return len(c.All(corev1.SchemeGroupVersion.WithKind("Secret"), client.MatchingFields{"type": "bootstrap.kubernetes.io/token"}))
}

// joinToken returns the token in the pools' cloud-init, and its Secret.
func (c *cluster) joinToken() (string, *object) {
	found := regexp.MustCompile(`token: ([a-z0-9]{6})\.([a-z0-9]{16})`).FindStringSubmatch(c.secret("cluster-autoscaler-pools", "config"))
	testenv.Equal(c.T, "the token", c.secret("bootstrap-token-"+found[1], "token-secret"), found[2])
	return found[2], named("v1 Secret kube-system/bootstrap-token-" + found[1])
}

func TestPools(t *testing.T) {
	c := newCluster(t)
	c.project.AddFirewall("nodes")
	c.project.AddSSHKey("admin", "")
	c.project.AddSnapshot("x86", map[string]string{"role": "gpu"})
	args := c.pools(`network: net$prod, firewall: nodes, sshKey: admin, extraArgs: ["--a=b: $(c)"],
    pools: [{name: GPU, serverType: cx33, location: fsn1, min: 1, max: 2, image: role=gpu, labels: {gpu: "yes"}, taints: ["gpu:NoSchedule"]}]`)
	preview := c.Run(c.args("diff", args...)...).Exits(1).Stdout + c.Run(c.args("template", args...)...).Exits(0).Stdout
	testenv.Lacks(t, preview, token, base64.StdEncoding.EncodeToString([]byte(token)), "#!/bin/sh", "eyJ")
	testenv.Contains(t, c.Run(c.args("template --show-secrets", args...)...).Stdout, base64.StdEncoding.EncodeToString([]byte(token)))

	c.Proxy.Reset()
	output := c.install("", args...).Exits(0)
	secret, _ := c.joinToken()
	testenv.Lacks(t, output.Stdout+output.Stderr, secret)
	for _, write := range c.Proxy.Writes() {
		if !strings.Contains(write.Path, "/secrets") {
			testenv.Lacks(t, write.Body, token, secret, "#!/bin/sh")
		}
	}
	testenv.Contains(t, c.text(autoscaler), "cluster-autoscaler:v1.34.", "--nodes=1:2:cx33:fsn1:prod-gpu", `"--a=b: $$(c)"`, "HCLOUD_FIREWALL")
	testenv.Lacks(t, c.text(autoscaler), "imagePullSecrets", "hostPath", `"limits"`, "/master")
	testenv.Contains(t, c.secret("cluster-autoscaler-pools", "config"), `"amd64":"role=gpu"`, "gpu=yes,hcloud/node-group=prod-gpu", "key: gpu", "network=10.0.0.0/8", "value: external")
	for _, resource := range []string{"storage.k8s.io volumeattachments", "resource.k8s.io resourceclaims", "resource.k8s.io resourceslices", "resource.k8s.io deviceclasses"} {
		group, name, _ := strings.Cut(resource, " ")
		c.Eventually("it may watch "+name, func() bool {
			return field(c.Create(apiserver.Parse(`{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview,
  spec: {user: "system:serviceaccount:kube-system:cluster-autoscaler", resourceAttributes: {verb: watch, group: %s, resource: %s}}}`, group, name)), "status.allowed") == true
		})
	}
}

func TestThePoolTokenLastsAndIsRenewed(t *testing.T) {
	c := newCluster(t)
	c.install("", c.pools(small)...).Exits(0)
	first, stored := c.joinToken()
	testenv.Contains(t, c.Run("status").Exits(0).Stdout, "join token until "+time.Now().UTC().AddDate(0, 0, 365).Format("2006-01"))
	endsIn := func(left time.Duration) {
		c.Merge(stored, fmt.Sprintf("stringData: {expiration: %q}", time.Now().Add(left).UTC().Format(time.RFC3339)))
	}

	endsIn(48 * time.Hour)
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "join token expires on", "addons install cluster-autoscaler")
	c.install("").Exits(0).Has("Deployment kube-system/cluster-autoscaler unchanged")
	c.Run("status").Exits(0)

	for _, lose := range []func(){func() { endsIn(-time.Hour) }, func() { c.Delete(stored) }} {
		lose()
		testenv.Contains(t, c.Run("status").Exits(1).Stdout, "new servers cannot join")
		c.install("").Exits(0).Has("Deployment kube-system/cluster-autoscaler done")
		var next string
		next, stored = c.joinToken()
		testenv.Lacks(t, next, first)
		testenv.Equal(t, "tokens", c.joinTokens(), 1)
	}
}

func TestManyLargePoolsComeAsAFile(t *testing.T) {
	c := newCluster(t)
	path := filepath.Join(c.from, "user-data")
	testenv.Must(t, os.WriteFile(path, []byte("\ufeff#cloud-config\r\n"+strings.Repeat("# padding\r\n", 2000)), 0o600))
	var pools []string
	for i := range 10 {
		pools = append(pools, fmt.Sprintf("{name: p%d, serverType: cx23, location: nbg1, max: 1, cloudInitFile: user-data}", i))
	}
	settings := "pools: [" + strings.Join(pools, ",") + "]"
	c.refused(c.pools("version: v1.32.7, "+settings), "KiB", "128 KiB")
	c.install("", c.pools(settings)...).Exits(0)
	testenv.Contains(t, c.text(autoscaler), "HCLOUD_CLUSTER_CONFIG_FILE")
	testenv.Contains(t, c.secret("cluster-autoscaler-pools", "config"), `"cloudInit":"#cloud-config\n# padding\n`)
	testenv.Must(t, os.Remove(path))
	c.Settled(c.args("install")...)
}

func TestAShortageOrAComingRetirementOnlyWarns(t *testing.T) {
	c := newCluster(t)
	c.project.SellOut("cx23", "nbg1")
	c.project.Retire("cx33", time.Date(2999, time.May, 1, 0, 0, 0, 0, time.UTC))
	args := c.pools(`pools: [{name: a, serverType: cx23, location: nbg1, max: 5}, {name: b, serverType: cx33, location: fsn1, max: 5}]`)
	c.install("", args...).Exits(0).Says("pool a: server type cx23 is sold out in nbg1", "cx33 will be retired in fsn1 on 2999-05-01")

	c.project.Unlist("cx23")
	c.install("").Exits(0).Says("pool a cannot grow: server type cx23 is not on sale in nbg1")
	c.refused(c.pools(`pools: [{name: a, serverType: cx23, location: hel1, max: 5}]`), "not on sale in hel1", "cx23")
}

func TestAPoolWithNoMaxDrawsAWarning(t *testing.T) {
	c := newCluster(t)
	const warning = "pool b never gets a server, because addons.cluster-autoscaler.pools[1].max is missing"
	args := c.pools(`pools: [{name: a, serverType: cx23, location: nbg1, max: 1}, {name: b, serverType: cx23, location: nbg1}]`)
	c.Run(c.args("template", args...)...).Exits(0).Says(warning)
	testenv.Lacks(t, c.install("", args...).Exits(0).Says(warning).Stderr, "pool a never")
	testenv.Contains(t, c.text(autoscaler), "--nodes=0:0:cx23:nbg1:prod-b")
}

func TestAPreflightWarnsOfAShortage(t *testing.T) {
	c := newCluster(t)
	c.project.SellOut("cx23")
	for name, value := range c.Vars {
		t.Setenv(name, value)
	}
	ccmSettings := slices.DeleteFunc(c.ccm()[1:], func(arg string) bool { return arg == "--set" })
	var warnings []string
	_, err := addons.Preflight(t.Context(), addons.Request{
		Names: []string{"hcloud-ccm", "cluster-autoscaler"}, File: &clusterfile.Cluster{Name: "prod"}, ManifestsFrom: c.from,
		Set:   append(ccmSettings, "cluster-autoscaler."+strings.Replace(small, ": ", "=", 1)),
		Cloud: hetzner.NewCloud(time.Minute, func(string) {}),
		Warn:  func(text string) { warnings = append(warnings, text) },
	})
	testenv.Must(t, err)
	testenv.Contains(t, strings.Join(warnings, "\n"), "pool small: server type cx23 is sold out in nbg1")
}
