package encryption

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Stored are the encrypted values in etcd. Each starts with the name of its key.
type Stored []etcd.Entry

// CheckStorage returns an error unless all encrypted objects are in the etcd that runs on the control planes.
func (c Config) CheckStorage(facts host.Facts) error {
	if !slices.Contains(facts.Files, host.EtcdManifest) {
		return unsupported("etcd runs outside the cluster, so it cannot be asked whether the old key is still in use").Thenf(rotateByHand)
	}
	for _, resource := range c.Resources() {
		plural, _, _ := strings.Cut(resource, ".")
		if strings.Contains(facts.ControlPlane.Flag("etcd-servers-overrides"), "/"+plural+"#") {
			return unsupported("%s are in another etcd, which cannot be asked whether the old key is still in use", resource).Thenf(rotateByHand)
		}
	}
	return nil
}

// ReadStored asks a control plane's etcd. Not every resource is stored under its own name, so for others than Secrets it reads everything.
func ReadStored(ctx context.Context, controlPlane host.Handle, facts host.ControlPlane, c Config) (Stored, error) {
	dir := path.Join("/", cmp.Or(facts.Flag("etcd-prefix"), "registry"))
	if slices.Equal(c.Resources(), []string{"secrets"}) {
		dir = path.Join(dir, "secrets")
	}
	return etcd.Scan(ctx, controlPlane, dir, encryptedPrefix)
}

// without returns the values that none of the keys has encrypted.
func (s Stored) without(keys ...Key) Stored {
	return slices.DeleteFunc(slices.Clone(s), func(entry etcd.Entry) bool {
		return slices.ContainsFunc(keys, func(key Key) bool { return key.wrote(entry) })
	})
}

func (k Key) wrote(entry etcd.Entry) bool { return strings.HasPrefix(entry.Head, k.prefix()) }

// String names the first few.
func (s Stored) String() string {
	var names []string
	for _, entry := range s {
		names = append(names, entry.Key)
	}
	return plan.Listed(names, ", ")
}

// CheckReadable returns an error if the config lacks the key of a value. An API server that starts with such a value never gets ready.
func (s Stored) CheckReadable(c Config) error {
	lost := s.without(c.keys()...)
	if len(lost) == 0 {
		return nil
	}
	return plan.Failf(reason.MissingKey, "the encryption config lacks the key of %s in etcd: %s", plan.Count(len(lost), "value"), lost).
		Thenf("put that key back on every control plane; the files that end in .old beside the config may have it")
}

// CheckOnly returns an error unless that key is the only one in use.
func (s Stored) CheckOnly(key Key) error {
	left := s.without(key)
	if len(left) == 0 {
		return nil
	}
	return plan.Failf(reason.OldKeyInUse, "the old key stays, since etcd has %s that it encrypts: %s", plan.Count(len(left), "value"), left).
		Thenf("%s; if they stay, the API does not serve them any more, and they have to be deleted from etcd", plan.RunAgain)
}
