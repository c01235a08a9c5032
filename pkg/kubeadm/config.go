package kubeadm

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// These types hold the fields that we use. kubeadm's own come only with all of k8s.io/kubernetes.

const (
	criSocket      = "unix:///run/containerd/containerd.sock"
	encryptionFlag = "encryption-provider-config"
	encryptionFile = "/etc/kubernetes/encryption/config.yaml"
)

// ClusterConfiguration is what kubeadm keeps in the ConfigMap kubeadm-config.
type ClusterConfiguration struct {
	metav1.TypeMeta
	ClusterName          string `json:"clusterName,omitempty"`
	KubernetesVersion    string `json:"kubernetesVersion"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint,omitempty"`
	CertificatesDir      string `json:"certificatesDir,omitempty"`
	ImageRepository      string `json:"imageRepository,omitempty"`
	Networking           struct {
		PodSubnet     string `json:"podSubnet,omitempty"`
		ServiceSubnet string `json:"serviceSubnet,omitempty"`
	} `json:"networking"`
	APIServer struct {
		CertSANs     []string `json:"certSANs,omitempty"`
		ExtraArgs    args     `json:"extraArgs,omitempty"`
		ExtraVolumes []Volume `json:"extraVolumes,omitempty"`
	} `json:"apiServer"`
	Etcd struct {
		Local    *localEtcd `json:"local,omitempty"`
		External *struct {
			CAFile   string `json:"caFile"`
			CertFile string `json:"certFile"`
			KeyFile  string `json:"keyFile"`
		} `json:"external,omitempty"`
	} `json:"etcd,omitzero"`

	// Text is the stored document, with all its fields.
	Text string `json:"-"`
}

type localEtcd struct {
	ImageTag  string `json:"imageTag,omitempty"`
	ExtraArgs args   `json:"extraArgs,omitempty"`
}

type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type args []arg

// UnmarshalJSON also takes the map of v1beta3, which clusters before 1.31 have stored.
func (a *args) UnmarshalJSON(data []byte) error {
	var old map[string]string
	if yaml.Unmarshal(data, &old) != nil {
		return yaml.Unmarshal(data, (*[]arg)(a))
	}
	for name, value := range old {
		*a = append(*a, arg{name, value})
	}
	return nil
}

type registration struct {
	Name      string `json:"name"`
	CRISocket string `json:"criSocket"`
	// Taints is never null, which would mean kubeadm's default.
	Taints           []corev1.Taint `json:"taints"`
	KubeletExtraArgs args           `json:"kubeletExtraArgs"`
}

type localAPI struct {
	Endpoint struct {
		AdvertiseAddress string `json:"advertiseAddress"`
	} `json:"localAPIEndpoint"`
}

type initToken struct {
	Token string `json:"token"`
	TTL   string `json:"ttl"`
}

type initConfiguration struct {
	metav1.TypeMeta
	localAPI
	BootstrapTokens  []initToken  `json:"bootstrapTokens,omitempty"`
	NodeRegistration registration `json:"nodeRegistration"`
}

type joinConfiguration struct {
	metav1.TypeMeta
	Discovery struct {
		BootstrapToken struct {
			Endpoint string   `json:"apiServerEndpoint"`
			Token    string   `json:"token"`
			CAHashes []string `json:"caCertHashes"`
		} `json:"bootstrapToken"`
	} `json:"discovery"`
	ControlPlane     *localAPI    `json:"controlPlane,omitempty"`
	NodeRegistration registration `json:"nodeRegistration"`
}

func kind(name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: "kubeadm.k8s.io/v1beta4", Kind: name}
}

func marshal[T any](document T) string {
	text, _ := yaml.Marshal(document) // Plain structs always marshal.
	return string(text)
}

func (n Node) localAPI() (api localAPI) {
	api.Endpoint.AdvertiseAddress = FirstIP(n.IP)
	return api
}

// registration always overrides the hostname, so that a later rename does not orphan the Node.
func (n Node) registration() registration {
	flags := args{{"hostname-override", n.Name}, {"node-ip", n.IP}, {"node-labels", labels.Set(n.Labels).String()}}
	if n.ExternalCloud {
		flags = append(flags, arg{"cloud-provider", "external"})
	}
	if !n.Kubelet.IsZero() {
		flags = append(flags, arg{"config-dir", KubeletDir})
	}
	return registration{
		Name: n.Name, CRISocket: criSocket, Taints: append([]corev1.Taint{}, n.Taints...),
		KubeletExtraArgs: slices.DeleteFunc(flags, func(flag arg) bool { return flag.Value == "" }),
	}
}

func initConfig(c Cluster, n Node, certificatesDir string, tokens ...initToken) string {
	config := c.newConfiguration()
	config.CertificatesDir = certificatesDir
	config.encryptWith(encryptionFile, encryptionFile)
	text, _, _ := WithSettings(marshal(config), c.Settings, nil) // Our own document is valid.
	return n.initDocument(tokens...) + text
}

// initDocument returns the host's own part of an init's config. Other documents can follow it.
func (n Node) initDocument(tokens ...initToken) string {
	return marshal(initConfiguration{kind("InitConfiguration"), n.localAPI(), tokens, n.registration()}) + "---\n"
}

func (c Cluster) newConfiguration() ClusterConfiguration {
	config := ClusterConfiguration{TypeMeta: kind("ClusterConfiguration"), ClusterName: c.Name, KubernetesVersion: c.Version, ControlPlaneEndpoint: c.Endpoint}
	config.Networking.PodSubnet = c.PodCIDR
	config.Networking.ServiceSubnet = c.ServiceCIDR
	config.APIServer.CertSANs = c.CertSANs
	return config
}

// encryptWith has the API server read its encryption config from that file of the host, which it sees at another path.
func (c *ClusterConfiguration) encryptWith(onHost, inPod string) {
	c.APIServer.ExtraArgs = append(c.APIServer.ExtraArgs, arg{encryptionFlag, inPod})
	c.APIServer.ExtraVolumes = append(c.APIServer.ExtraVolumes, Volume{Name: "encryption", HostPath: path.Dir(onHost), MountPath: path.Dir(inPod), ReadOnly: true})
}

func joinConfig(c Cluster, n Node, token *Token) string {
	config := joinConfiguration{TypeMeta: kind("JoinConfiguration"), NodeRegistration: n.registration()}
	discovery := &config.Discovery.BootstrapToken
	discovery.Endpoint = c.Endpoint
	discovery.Token = token.String()
	discovery.CAHashes = c.CAHashes
	if n.ControlPlane {
		config.ControlPlane = new(n.localAPI())
	}
	return marshal(config)
}

// newEncryptionConfig uses secretbox, whose key needs no rotation after some number of writes.
func newEncryptionConfig() (config, key string) {
	random := make([]byte, 32)
	_, _ = rand.Read(random) // It never fails.
	key = base64.StdEncoding.EncodeToString(random)
	return fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - secretbox: {keys: [{name: key1, secret: %q}]}
  - identity: {}
`, key), key
}

// sharedFiles are those that a new control plane needs from an old one.
func (c Cluster) sharedFiles() []string {
	var files []string
	names := []string{"ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key"}
	if external := c.Config.Etcd.External; external == nil {
		names = append(names, "etcd/ca.crt", "etcd/ca.key")
	} else {
		files = []string{external.CAFile, external.CertFile, external.KeyFile}
	}
	for _, name := range names {
		files = append(files, "/etc/kubernetes/pki/"+name)
	}
	for _, flag := range c.Config.APIServer.ExtraArgs {
		if flag.Name != encryptionFlag {
			continue
		}
		for _, mount := range c.Config.APIServer.ExtraVolumes {
			if rest, found := strings.CutPrefix(flag.Value, mount.MountPath); found {
				flag.Value = path.Join(mount.HostPath, rest)
				break
			}
		}
		files = append(files, flag.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Settings.Digests)) {
		files = append(files, path.Join(c.Settings.Dir(), name))
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// UnsharedMounts are the paths that the API server mounts, and that a join does not bring along.
func (c Cluster) UnsharedMounts() []string {
	var paths []string
	for _, mount := range c.Config.APIServer.ExtraVolumes {
		isShared := slices.ContainsFunc(c.sharedFiles(), func(file string) bool { return strings.HasPrefix(file, mount.HostPath) })
		if !isShared && !IsOwnVolume(mount.Name) {
			paths = append(paths, mount.HostPath)
		}
	}
	return paths
}

// SettingsIn returns that version of the settings which the stored config has, as far as a join has to know: the one with its files.
func (h History) SettingsIn(config ClusterConfiguration) Settings {
	for _, s := range h {
		if slices.ContainsFunc(config.APIServer.ExtraVolumes, func(volume Volume) bool { return volume.HostPath == s.Dir() }) {
			return s
		}
	}
	return Settings{}
}
