// Package kcp has the types of apis.kcp.io, as they are on the wire.
//
// Exports and bindings are in v1alpha2. Schemas exist only in v1alpha1.
package kcp

import (
	"cmp"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The group, its versions and its kinds.
const (
	Group    = "apis.kcp.io"
	V1alpha1 = Group + "/v1alpha1"
	V1alpha2 = Group + "/v1alpha2"

	SchemaKind  = "APIResourceSchema"
	ExportKind  = "APIExport"
	BindingKind = "APIBinding"
)

// Finalizer is what a real kcp puts on a binding, whose deletion then deletes every bound object.
const Finalizer = Group + "/apibinding-finalizer"

// Schema is an APIResourceSchema: one immutable revision of a CRD.
type Schema struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              SchemaSpec `json:"spec"`
}

// SchemaSpec is a CRD's spec in kcp's form.
type SchemaSpec struct {
	Group          string                                        `json:"group"`
	Names          apiextensionsv1.CustomResourceDefinitionNames `json:"names"`
	Scope          apiextensionsv1.ResourceScope                 `json:"scope"`
	Versions       []Version                                     `json:"versions"`
	NameValidation string                                        `json:"nameValidation,omitempty"`
	// Conversion has no Service form here. An annotation of ours holds that.
	Conversion *apiextensionsv1.CustomResourceConversion `json:"conversion,omitempty"`
}

// Version is one version of a schema.
type Version struct {
	Name string `json:"name"`
	// Served is true if it is left out.
	Served                   *bool                                            `json:"served,omitempty"`
	Storage                  bool                                             `json:"storage"`
	Deprecated               bool                                             `json:"deprecated,omitempty"`
	DeprecationWarning       *string                                          `json:"deprecationWarning,omitempty"`
	Schema                   *apiextensionsv1.JSONSchemaProps                 `json:"schema"`
	Subresources             *apiextensionsv1.CustomResourceSubresources      `json:"subresources,omitempty"`
	AdditionalPrinterColumns []apiextensionsv1.CustomResourceColumnDefinition `json:"additionalPrinterColumns,omitempty"`
	SelectableFields         []apiextensionsv1.SelectableField                `json:"selectableFields,omitempty"`
}

// Suffix is what the name of a schema has after its prefix.
func (s SchemaSpec) Suffix() string { return "." + s.Names.Plural + "." + cmp.Or(s.Group, "core") }

// Export is an APIExport: a set of schemas under one identity.
type Export struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ExportSpec   `json:"spec"`
	Status            ExportStatus `json:"status,omitzero"`
}

// ExportSpec is what an export offers, and what it asks for.
type ExportSpec struct {
	Resources []Resource `json:"resources,omitempty"`
	ExportTerms
	PermissionClaims []Claim `json:"permissionClaims,omitempty"`
}

// ExportTerms are the fields that both versions of an export share.
type ExportTerms struct {
	Identity                *Identity             `json:"identity,omitempty"`
	MaximalPermissionPolicy *runtime.RawExtension `json:"maximalPermissionPolicy,omitempty"`
}

// Resource is one resource of an export.
type Resource struct {
	Name    string  `json:"name"`
	Group   string  `json:"group"`
	Schema  string  `json:"schema"`
	Storage Storage `json:"storage,omitzero"`
}

// Storage says where a resource's objects live. Only kcp has virtual storage.
type Storage struct {
	CRD     *runtime.RawExtension `json:"crd,omitempty"`
	Virtual *runtime.RawExtension `json:"virtual,omitempty"`
}

// ResourceOf returns the entry for a schema, whose name is PREFIX.PLURAL.GROUP.
func ResourceOf(schemaName string) Resource {
	_, rest, _ := strings.Cut(schemaName, ".")
	plural, group, _ := strings.Cut(rest, ".")
	if group == "core" {
		group = ""
	}
	return Resource{Name: plural, Group: group, Schema: schemaName, Storage: Storage{CRD: &runtime.RawExtension{Raw: []byte("{}")}}}
}

// Identity points at the Secret whose hash is an export's identity.
type Identity struct {
	SecretRef *SecretRef `json:"secretRef,omitempty"`
}

// SecretRef names a Secret.
type SecretRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// ExportStatus holds an export's identity.
type ExportStatus struct {
	IdentityHash      string                 `json:"identityHash,omitempty"`
	Conditions        Conditions             `json:"conditions,omitempty"`
	VirtualWorkspaces []runtime.RawExtension `json:"virtualWorkspaces,omitempty"`
}

// ClaimKey is what two claims on the same thing share.
type ClaimKey struct {
	Group        string `json:"group,omitempty"`
	Resource     string `json:"resource"`
	IdentityHash string `json:"identityHash,omitempty"`
}

func (k ClaimKey) String() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}.String()
}

// Claim is a provider's request for access to another resource of the consumer.
type Claim struct {
	ClaimKey
	Verbs           []string  `json:"verbs"`
	DefaultSelector *Selector `json:"defaultSelector,omitempty"`
}

// Selector narrows a claim.
type Selector struct {
	metav1.LabelSelector `json:",inline"`
	MatchAll             bool `json:"matchAll,omitempty"`
}

// Decision is a consumer's answer to a claim.
type Decision struct {
	Claim
	Selector Selector   `json:"selector"`
	State    ClaimState `json:"state,omitempty"`
}

// ClaimState is Accepted or Rejected.
type ClaimState string

// The answers to a claim.
const (
	Accepted ClaimState = "Accepted"
	Rejected ClaimState = "Rejected"
)

// Choices lets a file have them in any letter case.
func (ClaimState) Choices() []string { return []string{string(Accepted), string(Rejected)} }

// Binding is an APIBinding: a cluster's wish for an export's resources.
type Binding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              BindingSpec   `json:"spec"`
	Status            BindingStatus `json:"status,omitzero"`
}

// BindingSpec names the export, and answers its claims.
type BindingSpec struct {
	Reference        Reference  `json:"reference"`
	PermissionClaims []Decision `json:"permissionClaims,omitempty"`
}

// Reference is what a binding binds.
type Reference struct {
	Export ExportRef `json:"export,omitzero"`
}

// ExportRef names an export. With no path, it is in the binding's own cluster.
type ExportRef struct {
	Path string `json:"path,omitempty"`
	Name string `json:"name"`
}

func (r ExportRef) String() string { return strings.TrimPrefix(r.Path+":"+r.Name, ":") }

// BindingStatus is what the last run found.
type BindingStatus struct {
	Phase                   string          `json:"phase,omitempty"`
	APIExportClusterName    string          `json:"apiExportClusterName,omitempty"`
	BoundResources          []BoundResource `json:"boundResources,omitempty"`
	Conditions              Conditions      `json:"conditions,omitempty"`
	ExportPermissionClaims  []Claim         `json:"exportPermissionClaims,omitempty"`
	AppliedPermissionClaims []Decision      `json:"appliedPermissionClaims,omitempty"`
}

// The phases of a binding.
const (
	PhaseBinding = "Binding"
	PhaseBound   = "Bound"
)

// BoundResource is a resource that a binding serves.
type BoundResource struct {
	Group           string      `json:"group"`
	Resource        string      `json:"resource"`
	Schema          BoundSchema `json:"schema"`
	StorageVersions []string    `json:"storageVersions,omitempty"`
}

// CRD returns the name of the resource's CRD.
func (r BoundResource) CRD() string { return r.Resource + "." + r.Group }

// BoundSchema is the schema that a resource was bound from.
type BoundSchema struct {
	Name         string    `json:"name"`
	UID          types.UID `json:"UID"`
	IdentityHash string    `json:"identityHash"`
}
