package simcloud

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// cluster stands in for kubeadm, the kubelets, etcd's list of members, the cloud controller and the signer of join tokens.
type cluster struct {
	env *testenv.Env
	// front serves the test's API server under the name kubernetes, with a certificate of ca.
	front           *httptest.Server
	ca, certificate string
	key             string

	inits                   int
	kubeconfig, servingCert string
	members                 []*Host
}

func newCluster(e *testenv.Env) *cluster {
	chain, key, err := cert.GenerateSelfSignedCertKey("kubernetes", nil, nil)
	testenv.Must(e.T, err)
	pair, err := tls.X509KeyPair(chain, key)
	testenv.Must(e.T, err)
	api, err := e.Handler()
	testenv.Must(e.T, err)
	c := &cluster{env: e, certificate: string(chain), key: string(key)}
	c.ca = c.certificate[strings.LastIndex(c.certificate, "-----BEGIN"):]
	c.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/cluster-info") {
			c.signTokens()
		}
		api.ServeHTTP(w, r)
	}))
	c.front.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	c.front.StartTLS()
	e.T.Cleanup(func() {
		c.front.CloseClientConnections()
		c.front.Close()
	})
	e.PretendPodsRun()
	return c
}

func clusterInfo(data string) *apiserver.Object {
	return apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-public, name: cluster-info}, data: {%s}}`, data)
}

func (c *cluster) signTokens() {
	tokens, _ := c.env.List(c.env.T.Context(), corev1.SchemeGroupVersion.WithKind("Secret"), client.HasLabels{"kubectl-machines.dev/join"})
	var signatures []string
	for _, token := range tokens {
		signatures = append(signatures, "jws-kubeconfig-"+strings.TrimPrefix(token.GetName(), "bootstrap-token-")+": signed")
	}
	_, _ = c.env.TryMerge(clusterInfo(""), "data: {"+strings.Join(signatures, ", ")+"}") // The plugin asks again.
}

// initialize empties the API server, and stores what kubeadm init would.
func (c *cluster) initialize(configs string) error {
	c.inits++
	c.members = nil
	_, text, _ := strings.Cut(configs, "---\n")
	var config kubeadm.ClusterConfiguration
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	var addresses []net.IP
	for _, name := range config.APIServer.CertSANs {
		addresses = append(addresses, net.ParseIP(name))
	}
	servingCert, _, err := cert.GenerateSelfSignedCertKey("kubernetes", addresses, nil)
	c.servingCert = string(servingCert)
	c.kubeconfig = fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: %[1]s, user: a}}],
  clusters: [{name: %[1]s, cluster: {server: "https://%s", certificate-authority-data: %s}}],
  users: [{name: a, user: {client-certificate-data: %s, client-key-data: %s}}]}`,
		config.ClusterName, config.ControlPlaneEndpoint, sshd.File(c.ca), sshd.File(c.certificate), sshd.File(c.key))

	ctx := c.env.T.Context()
	for _, kind := range []string{"Node", "ConfigMap", "Secret", "PersistentVolume"} {
		err = errors.Join(err, c.env.Purge(ctx, corev1.SchemeGroupVersion.WithKind(kind)))
	}
	err = errors.Join(err, c.env.Purge(ctx, schema.FromAPIVersionAndKind("apps/v1", "Deployment")))
	for _, object := range []*apiserver.Object{
		clusterInfo(fmt.Sprintf("kubeconfig: %q", c.kubeconfig)),
		apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kubeadm-config}, data: {ClusterConfiguration: %q}}`, text),
		apiserver.Parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: coredns}, spec: {selector: {matchLabels: {app: dns}},
  template: {metadata: {labels: {app: dns}}, spec: {containers: [{name: dns, image: localhost/dns}]}}}}`),
	} {
		err = errors.Join(err, c.env.Client.Create(ctx, object))
	}
	return err
}

// register makes the host a Node that takes pods, and a control plane a member of etcd.
func (c *cluster) register(h *Host, tainted bool) error {
	node := testenv.Node(h.Name, h.Private.String())
	labels := map[string]string{corev1.LabelHostname: h.Name}
	if h.controlPlane {
		labels["node-role.kubernetes.io/control-plane"] = ""
		c.members = append(c.members, h)
	}
	node.SetLabels(labels)
	node = apiserver.With(node, "spec.providerID", fmt.Sprint("hcloud://", h.ID))
	node = apiserver.With(node, "status.nodeInfo.machineID", fmt.Sprintf("%q", h.machineID()))
	if tainted {
		node = apiserver.With(node, "spec.taints", "[{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]")
	}
	return c.env.Client.Create(c.env.T.Context(), node)
}

func (c *cluster) memberFacts() sshd.Facts {
	type member struct {
		ID, Name             string
		PeerURLs, ClientURLs []string
	}
	var members []member
	facts := sshd.Facts{}
	for _, h := range c.members {
		url := "https://" + h.Private.String()
		members = append(members, member{fmt.Sprint(h.ID), h.Name, []string{url + ":2380"}, []string{url + ":2379"}})
		if h.servesAPI() {
			facts["healthy"] += url + ":2379\n"
		}
	}
	list, _ := json.Marshal(map[string][]member{"members": members}) // Plain structs always marshal.
	facts["members"] = string(list)
	return facts
}
