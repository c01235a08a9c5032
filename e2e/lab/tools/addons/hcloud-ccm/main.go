// Command hcloud-ccm stands in for Hetzner's cloud controller manager. Its flags and controllers are
// those of k8s.io/cloud-provider, so the rules for taints and addresses are the real ones.
// It manages no routes and no load balancers.
package main

import (
	"context"
	"log"
	"net/http"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli/flag"
	"k8s.io/component-base/metrics/legacyregistry"
)

const metricsAddress = ":8233"

func main() {
	defaults, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		log.Fatal(err)
	}
	command := app.NewCloudControllerManagerCommand(defaults, start, app.DefaultInitFuncConstructors,
		names.CCMControllerAliases(), flag.NamedFlagSets{}, wait.NeverStop)
	log.Fatal(command.Execute())
}

// start takes the metrics port and connects to the API. It ends the program if either fails.
func start(*config.CompletedConfig) cloudprovider.Interface {
	go func() { log.Fatal(http.ListenAndServe(metricsAddress, legacyregistry.Handler())) }()
	project, err := connect(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	return cloud{project}
}

// cloud offers instances, and nothing else.
type cloud struct{ project *project }

func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.project, true }

func (cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}

func (cloud) ProviderName() string                             { return "hcloud" }
func (cloud) HasClusterID() bool                               { return false }
func (cloud) Clusters() (cloudprovider.Clusters, bool)         { return nil, false }
func (cloud) Instances() (cloudprovider.Instances, bool)       { return nil, false }
func (cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return nil, false }
func (cloud) Routes() (cloudprovider.Routes, bool)             { return nil, false }
func (cloud) Zones() (cloudprovider.Zones, bool)               { return nil, false }
