package infra_test

import (
	"net/http"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

func (c *cloud) addPoolServer(name, address string) {
	c.Project.AddServer(name, "127.0.4.1", map[string]string{"hcloud/node-group": "prod-small"})
	c.Project.Attach(name, "prod", address)
	c.Project.PutBehind(name, "prod")
}

// addWhatAddonsMake adds two servers of the autoscaler, a Service's load balancer, and the volumes orders and kept.
func (c *cloud) addWhatAddonsMake() {
	c.addPoolServer("prod-small-1a", "10.0.0.101")
	c.addPoolServer("prod-small-2b", "10.0.0.102")
	service := apiserver.Parse("{apiVersion: v1, kind: Service, metadata: {namespace: default, name: shop}, spec: {ports: [{port: 80}]}}")
	c.Ensure(service)
	c.Project.AddBalancer("a1b2c3", "prod", map[string]string{"hcloud-ccm/service-uid": string(c.Get(service).GetUID())})
	c.addVolume("orders", "persistentVolumeReclaimPolicy: Delete, "+inHetzner(c.Project.AddVolume("orders", 20, nil)))
	c.addVolume("kept", "persistentVolumeReclaimPolicy: Retain, "+inHetzner(c.Project.AddVolume("kept", 100, nil)))
}

func TestWhatTheClusterHasMadeForItself(t *testing.T) {
	c := built(t, pools(1, 1))
	c.addWhatAddonsMake()
	c.Project.KeepAddress("prod-web-1")
	c.Stdin = "y\n"
	c.Run(c.Args("destroy")...).Exits(1)
	c.do("destroy --dry-run=client").Exits(0).
		Says("36.50 EUR now, 12.50 EUR afterwards", "the primary ip address-of-prod-web-1 stays", "made for the Service default/shop, 6.00 EUR a month; --delete-data").
		Has("Server prod-small-1a planned", "Server prod-small-2b planned", "LoadBalancer a1b2c3 unchanged", "Volume kept unchanged")
	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)
	c.Project.Delete("primary_ips address-of-prod-web-1")

	// The first run gets as far as the control plane.
	c.Proxy.Fail(func(r faultproxy.Request) bool {
		return r.Method == http.MethodDelete && len(c.Project.Targets("prod-api")) == 0
	}, http.StatusForbidden)
	c.do("destroy").Exits(1).Has("Server " + cp1 + " done")
	c.refuses("apply", "a destroy of the cluster prod has begun")
	c.do("destroy").Exits(0).Says("the load balancer a1b2c3 stays: it is still billed", "the network prod stays", "100 GB, 5.00 EUR a month")
	testenv.Equal(t, "what is left", c.own(), []string{"load_balancers a1b2c3", "networks prod", "volumes kept", "volumes orders"})
	testenv.Equal(t, "the network's labels", c.Project.LabelsOf("networks prod"), map[string]string{"kubectl-machines.dev/from-cluster": "prod"})
	c.Settled(c.Args("destroy")...)

	c.do("destroy --delete-data").Exits(0).Says("the volume kept stays")
	testenv.Equal(t, "what is left", c.own(), []string{"volumes kept"})
}

func TestALaterClusterDoesNotDeleteWhatAnEarlierOneLeft(t *testing.T) {
	c := built(t, pools(1, 0))
	c.addWhatAddonsMake()
	c.do("destroy").Exits(0)
	c.do("apply").Exits(0).Says("take it back from an earlier destroy")

	c.Host(cp1).Stop()
	c.do("destroy --delete-data").Exits(0).Says("the cluster cannot be asked")
	c.do("destroy --delete-data").Exits(0)
	testenv.Equal(t, "what is left", c.own(), []string{"load_balancers a1b2c3", "networks prod", "volumes kept", "volumes orders"})
}

func TestWhatComesAfterThePlanIsNamedAndNotDeleted(t *testing.T) {
	c := built(t, pools(1, 0))
	c.Proxy.Before(faultproxy.Request.IsWrite, func() { c.addPoolServer("prod-small-3c", "10.0.0.103") })
	c.do("destroy").Exits(1).Says("the server prod-small-3c").Has("Firewall prod failed InUse", "Network prod failed InUse", "Cluster prod failed NotInPlan")
	c.do("destroy").Exits(0)
	testenv.Equal(t, "what is left", c.own(), nil)
}

func TestTheFirewallIsStillInUse(t *testing.T) {
	c := built(t, pools(1, 0))
	c.Project.KeepInUse("prod", 6)
	c.do("destroy --timeout 3s").Exits(1).Has("Firewall prod failed InUse", "Network prod done")
	testenv.Equal(t, "what is left", c.own(), []string{"firewalls prod"})
	c.do("destroy").Exits(0)
	testenv.Equal(t, "what is left", c.own(), nil)
	c.do("destroy").Exits(0).Says("has nothing of a cluster called prod")
}

func TestWhatOthersUseIsLeft(t *testing.T) {
	c := built(t, pools(1, 0))
	c.Project.PutBehind("prod-db", "prod")
	c.Project.Attach("prod-db", "prod", "10.0.0.200")
	c.do("destroy --delete-data").Exits(0).Says("protects prod-db", "still holds prod-db")
	testenv.Equal(t, "what is left", c.own(), []string{"firewalls prod", "networks prod"})
}

func TestAProtectedResourceStopsADestroy(t *testing.T) {
	c := built(t, pools(1, 0))
	c.Project.Protect("load_balancers prod-api")
	c.refuses("destroy", "the load balancer prod-api is protected", "hcloud load-balancer disable-protection")
}
