package main

import (
	"context"
	"errors"
	"fmt"

	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func (d *demo) migration(ctx context.Context) (stopController func()) {
	crds, err := mc.CRDs()
	d.err = errors.Join(d.err, err)
	for _, crd := range crds {
		d.installCRD(ctx, crd)
	}
	d.create(ctx, mc.TokenSecret())
	set := d.create(ctx, mc.Set(d.create(ctx, mc.Deployment("workers")), "6d4b"))
	d.create(ctx, mc.OwnedBy(mc.Machine("workers-6d4b-x7k2p"), set))
	project := d.cloud.Project(mc.Token)
	if d.HasCollector() {
		d.installCRD(ctx, mc.LegacyCRD())
		project.AddServer("db-1", "192.0.2.1", map[string]string{"team": "db"})
		d.create(ctx, mc.Node(d.create(ctx, mc.LegacyMachine("db-1")), "192.0.2.1"))
		d.err = errors.Join(d.err, d.StartCollector(ctx))
	} else {
		d.say("The legacy Machine is left out: moving it needs kube-controller-manager, which these Kubernetes programs lack.")
	}
	stopController = mc.Controller{}.Start(ctx, d.Server)

	d.say("An old fleet, with providerConfig, a datacenter and a retired server type. First the plan:")
	d.kubectl(ctx, 0, "machines migrate --server-type cx22=cx23 --dry-run=server")
	d.say("Now for real:")
	d.kubectl(ctx, 0, "machines migrate --server-type cx22=cx23 --yes")
	d.say("The deployment still has its one set, so no machine was replaced:")
	d.kubectl(ctx, 0, "get machinesets -n kube-system -o custom-columns=SET:.metadata.name,TYPE:..serverType,LOCATION:..location")
	if d.HasCollector() {
		d.say(fmt.Sprint("The server db-1 has the new Machine's UID, and kept its other label: ", project.Labels("db-1")))
	}
	d.say("A second run finds nothing:")
	d.kubectl(ctx, 0, "machines migrate --yes")
	return stopController
}
