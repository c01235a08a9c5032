package addons

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/once"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	clusterrecord "github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// A pool may first grow long after the install, so its token lasts. An install renews it in time.
const (
	poolTokenLifetime = 365 * 24 * time.Hour
	renewPoolToken    = 180 * 24 * time.Hour
)

// userData finds each pool's cloud-init.
type userData struct {
	*job
	cluster once.Value[kubeadm.Cluster]
	network once.Value[netip.Prefix]
	token   *kubeadm.Token
}

func (u *userData) of(ctx context.Context, pool clusterfile.Pool) (text string, err error) {
	switch {
	case pool.CloudInitFile == "":
		text, err = u.generated(ctx, pool)
	case u.freshFile || u.freshSet["pools"] != "":
		text, err = manifest.ReadText(cmp.Or(u.File, &clusterfile.Cluster{}).Path(pool.CloudInitFile))
	default:
		text, err = u.stored(ctx, pool)
	}
	if err == nil && (len(text) > kubeadm.MaxUserData || strings.TrimSpace(text) == "") {
		err = plan.Failf(reason.InvalidSetting, "its cloud-init has %d bytes, and has to have between 1 and %d", len(text), kubeadm.MaxUserData).Thenf("check %s", pool.CloudInitFile)
	}
	if err != nil {
		return "", fmt.Errorf("pool %s: %w", pool.Name, err)
	}
	return text, nil
}

// stored is for a run that has no file, perhaps on another computer.
func (u *userData) stored(ctx context.Context, pool clusterfile.Pool) (string, error) {
	secret, err := u.client.Secrets().Find(ctx, metav1.NamespaceSystem, poolsSecret)
	if err != nil {
		return "", err
	}
	var config poolsConfig
	if secret != nil {
		data := secret.Data[poolsKey]
		if decoded, err := base64.StdEncoding.AppendDecode(nil, data); err == nil { // As autoscalers before 1.33 want it.
			data = decoded
		}
		_ = json.Unmarshal(data, &config) // If it is broken, the pool is not found.
	}
	if text := config.NodeConfigs[u.poolName(pool)].CloudInit; text != "" {
		return text, nil
	}
	return "", plan.Failf(reason.InvalidSetting, "Secret kube-system/%s lacks its cloud-init", poolsSecret).Thenf("give the cluster file with -f")
}

func (u *userData) generated(ctx context.Context, pool clusterfile.Pool) (string, error) {
	if u.client == nil {
		return "#cloud-config\n# An install fills this in from the cluster.\n", nil
	}
	cluster, err := u.cluster.Get(func() (kubeadm.Cluster, error) {
		cluster, _, err := clusterrecord.ReadCluster(ctx, u.client)
		return cluster, err
	})
	if err != nil {
		return "", plan.Failf(reason.InvalidSetting, "cannot write its cloud-init: %w", err).Thenf("give the pool a cloudInitFile")
	}
	if u.token == nil {
		if u.token, err = u.poolToken(ctx); err != nil {
			return "", err
		}
		if u.token == nil || time.Now().After(u.token.Expires) {
			u.token = kubeadm.NewToken(0, "for the autoscaler's new servers")
		}
		if time.Until(u.token.Expires) < renewPoolToken {
			u.token.Expires = time.Now().Add(poolTokenLifetime)
		}
	}
	// A server of a pool needs the cloud controller: the autoscaler knows its Nodes by their providerID.
	node := kubeadm.Node{Labels: labels.Merge(pool.Labels, labels.Set{PoolLabel: u.poolName(pool)}), Taints: clusterfile.Taints(pool.Taints), ExternalCloud: true}
	if node.Network, err = u.network.Get(func() (netip.Prefix, error) { return u.privateRange(ctx) }); err != nil {
		return "", err
	}
	if warning := cluster.MissingLogins(); warning != "" {
		u.warn("%s", warning)
	}
	balancer, err := endpoint.BootSteps(ctx, u.client, cluster)
	if err != nil {
		return "", err
	}
	return kubeadm.CloudInit(cluster, node, u.token, balancer...)
}

func (u *userData) privateRange(ctx context.Context) (netip.Prefix, error) {
	if u.settings.Autoscaler.Network == "" {
		return netip.Prefix{}, nil
	}
	project, err := u.project(ctx)
	if err != nil {
		return netip.Prefix{}, err
	}
	network, err := project.Network(ctx, u.settings.Autoscaler.Network)
	if err != nil {
		return netip.Prefix{}, err
	}
	return network.Range, nil
}

// poolToken returns the token that the inventory lists, or nil if it is gone.
func (j *job) poolToken(ctx context.Context) (*kubeadm.Token, error) {
	for _, listed := range cmp.Or(j.old, &record{}).Objects {
		if isToken(listed) {
			secret, err := j.client.Secrets().Find(ctx, listed.Namespace, listed.Name)
			if secret != nil || err != nil {
				return kubeadm.TokenIn(secret), err
			}
		}
	}
	return nil, nil
}

func isToken(r ref) bool { return r.Kind == "Secret" && strings.HasPrefix(r.Name, "bootstrap-token-") }

func (u *userData) objects() bundle.Objects {
	if u.token == nil {
		return nil
	}
	return bundle.Objects{bundle.ObjectOf(u.token.Secret())}
}
