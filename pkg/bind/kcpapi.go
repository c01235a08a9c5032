package bind

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// kcpBinding reads a binding of either version.
type kcpBinding struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Reference        kcp.Reference  `json:"reference"`
		PermissionClaims []kcp.AnyClaim `json:"permissionClaims"`
	} `json:"spec"`
	Status struct {
		Phase                   string         `json:"phase"`
		Conditions              kcp.Conditions `json:"conditions"`
		ExportPermissionClaims  []kcp.AnyClaim `json:"exportPermissionClaims"`
		AppliedPermissionClaims []kcp.AnyClaim `json:"appliedPermissionClaims"`
	} `json:"status"`
}

// kcpExport reads an export of either version.
type kcpExport struct {
	Spec struct {
		PermissionClaims []kcp.AnyClaim `json:"permissionClaims"`
	} `json:"spec"`
}

// kcpAPI is the API of bindings, in the newest version that a kcp serves.
type kcpAPI struct {
	kube.API[kcpBinding]
	client  *kube.Client
	version string
}

func bindingsOnKCP(ctx context.Context, client *kube.Client) (kcpAPI, error) {
	served, err := apisOf(client).bindings.Served(ctx)
	version := kcp.V1alpha1
	if served {
		version = kcp.V1alpha2
	}
	kind := schema.FromAPIVersionAndKind(version, kcp.BindingKind)
	return kcpAPI{kube.For[kcpBinding](client, kind, "apibindings"), client, version}, err
}

// create stores a binding through api, which is a's own or its dry run.
func (a kcpAPI) create(ctx context.Context, api kube.API[kcpBinding], binding *kcp.Binding) (*kcpBinding, error) {
	if a.version == kcp.V1alpha2 {
		binding.TypeMeta = metav1.TypeMeta{APIVersion: kcp.V1alpha2, Kind: kcp.BindingKind}
		return api.Create(ctx, binding)
	}
	old, err := binding.Downgrade()
	if err != nil {
		return nil, err
	}
	return api.Create(ctx, old)
}

// exportedClaims reads an export's claims in its own workspace, which kcp serves under /clusters/PATH.
func (a kcpAPI) exportedClaims(ctx context.Context, ref kcp.ExportRef) ([]kcp.AnyClaim, error) {
	client := a.client
	if ref.Path != "" {
		config := rest.CopyConfig(client.Config)
		server, _, _ := strings.Cut(config.Host, "/clusters/")
		config.Host = strings.TrimSuffix(server, "/") + "/clusters/" + ref.Path
		var err error
		if client, err = kube.Connect(ctx, config, func(string) {}); err != nil {
			return nil, err
		}
	}
	export, err := kube.For[kcpExport](client, schema.FromAPIVersionAndKind(a.version, kcp.ExportKind), "apiexports").Get(ctx, "", ref.Name)
	if err != nil {
		return nil, err
	}
	return export.Spec.PermissionClaims, nil
}
