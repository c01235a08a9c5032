package clusterfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Complete is that of a Cluster, for settings from the command line or the inventory.
func (a *Addons) Complete(clusterName, source string) error {
	check := &checker{where: func(string) string { return source }}
	check.addons(clusterName, a)
	return check.problems.Err()
}

func (c *checker) addons(clusterName string, addons *Addons) {
	overrides := addons.Overrides()
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		c.variables("addons."+name, overrides[name])
		if name != "cluster-autoscaler" { // It ignores stray words, and files with such have always passed.
			c.flags("addons."+name+".extraArgs", overrides[name].ExtraArgs)
		}
	}
	if ccm := addons.CCM; ccm != nil {
		c.ranges("addons.hcloud-ccm.podCIDR", &ccm.PodCIDR)
		if ccm.LoadBalancers.Location != "" && ccm.LoadBalancers.NetworkZone != "" {
			c.refuse("addons.hcloud-ccm.loadBalancers", "give a location or a networkZone, not both")
		}
	}
	if addons.Flannel != nil {
		c.ranges("addons.flannel.podCIDR", &addons.Flannel.PodCIDR)
	}
	if addons.Calico != nil {
		c.ranges("addons.calico.podCIDR", &addons.Calico.PodCIDR)
	}
	if addons.Autoscaler == nil {
		return
	}
	seen := map[string]bool{}
	for i := range addons.Autoscaler.Pools {
		pool, path := &addons.Autoscaler.Pools[i], fmt.Sprintf("addons.cluster-autoscaler.pools[%d]", i)
		pool.Name, pool.ServerType, pool.Location = strings.ToLower(pool.Name), strings.ToLower(pool.ServerType), strings.ToLower(pool.Location)
		c.valid(path+".name", pool.Name, validation.IsDNS1123Label(pool.Name))
		c.valid(path+".serverType", pool.ServerType, validation.IsDNS1123Label(pool.ServerType))
		c.valid(path+".location", pool.Location, validation.IsDNS1123Label(pool.Location))
		const longest = 46 // The autoscaler adds 17 characters, and a hostname may have 63.
		if len(clusterName+"-"+pool.Name) > longest {
			c.refuse(path+".name", "with the cluster's name in front it has more than %d characters", longest)
		}
		if seen[pool.Name] {
			c.refuse(path+".name", "another pool has the same")
		}
		seen[pool.Name] = true
		if pool.Min < 0 || pool.Min > pool.Max {
			c.refuse(path+".min", "%d is not between 0 and max, which is %d", pool.Min, pool.Max)
		}
		c.marks(path, pool.Labels, pool.Taints)
	}
}

// flags refuses a word that is neither a flag nor the value of one. It never quotes it: it may be a secret.
func (c *checker) flags(path string, words []string) {
	takesValue := false
	for i, word := range words {
		isFlag := strings.HasPrefix(word, "-")
		name, _, hasValue := strings.Cut(word, "=")
		if (!isFlag && !takesValue) || (isFlag && strings.Contains(name, " ")) {
			c.refuse(fmt.Sprintf("%s[%d]", path, i), "write each flag as --name=value, in quotes if it has a comma")
		}
		takesValue = isFlag && !hasValue
	}
}

func (c *checker) variables(addon string, overrides Overrides) {
	for _, name := range slices.Sorted(maps.Keys(overrides.Env)) {
		path := addon + ".env." + name
		c.valid(path, name, validation.IsRelaxedEnvVarName(name))
		if IsSecretVariable(name) {
			c.refuse(path, "settings are stored in clear text, so put this into a Secret, and name that in envValueFrom")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(overrides.EnvValueFrom)) {
		path, source := addon+".envValueFrom."+name, overrides.EnvValueFrom[name]
		c.valid(path, name, validation.IsRelaxedEnvVarName(name))
		if overrides.Env[name] != "" {
			c.refuse(path, "env has this variable too; give it only once")
		}
		switch {
		case (source.SecretKeyRef == nil) == (source.ConfigMapKeyRef == nil):
			c.refuse(path, "give either a secretKeyRef or a configMapKeyRef")
		case source.SecretKeyRef != nil:
			c.keyRef(path+".secretKeyRef", source.SecretKeyRef)
		default:
			c.keyRef(path+".configMapKeyRef", source.ConfigMapKeyRef)
		}
	}
}

func (c *checker) keyRef(path string, ref *KeyRef) {
	c.valid(path+".name", ref.Name, validation.IsDNS1123Subdomain(ref.Name))
	c.valid(path+".key", ref.Key, validation.IsConfigMapKey(ref.Key))
}
