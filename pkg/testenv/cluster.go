package testenv

import (
	"fmt"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// Create stores the object, and returns it as the server has it.
func (e *Env) Create(object *apiserver.Object) *apiserver.Object {
	e.T.Helper()
	Must(e.T, e.Client.Create(e.T.Context(), object))
	return object
}

// Ensure creates the object unless one of its name exists.
func (e *Env) Ensure(object *apiserver.Object) {
	e.T.Helper()
	Must(e.T, client.IgnoreAlreadyExists(e.Client.Create(e.T.Context(), object)))
}

// Find returns the object of that kind and name as it is now, or nil.
func (e *Env) Find(like *apiserver.Object) *apiserver.Object {
	e.T.Helper()
	live := &apiserver.Object{}
	live.SetGroupVersionKind(like.GroupVersionKind())
	err := e.Client.Get(e.T.Context(), client.ObjectKeyFromObject(like), live)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	Must(e.T, err)
	return live
}

// Get is Find for an object that has to exist.
func (e *Env) Get(like *apiserver.Object) *apiserver.Object {
	e.T.Helper()
	live := e.Find(like)
	if live == nil {
		e.T.Fatalf("%s %s does not exist", like.GetKind(), like.GetName())
	}
	return live
}

// All returns the objects of a kind.
func (e *Env) All(kind schema.GroupVersionKind, options ...client.ListOption) []apiserver.Object {
	e.T.Helper()
	objects, err := e.List(e.T.Context(), kind, options...)
	Must(e.T, err)
	return objects
}

// TryMerge sends a merge patch written in YAML.
func (e *Env) TryMerge(object *apiserver.Object, patch string) (*apiserver.Object, error) {
	encoded, _ := json.Marshal(apiserver.Parse("%s", patch).Object)
	object = object.DeepCopy()
	return object, e.Client.Patch(e.T.Context(), object, client.RawPatch(types.MergePatchType, encoded))
}

// Merge is TryMerge for a patch that has to pass.
func (e *Env) Merge(object *apiserver.Object, patch string) *apiserver.Object {
	e.T.Helper()
	object, err := e.TryMerge(object, patch)
	Must(e.T, err)
	return object
}

// Delete deletes the object, if it exists.
func (e *Env) Delete(object *apiserver.Object) {
	e.T.Helper()
	Must(e.T, client.IgnoreNotFound(e.Client.Delete(e.T.Context(), object)))
}

// Eventually waits until the condition holds.
func (e *Env) Eventually(what string, holds func() bool) {
	e.T.Helper()
	if err := apiserver.Poll(e.T.Context(), func() (bool, error) { return holds(), nil }); err != nil {
		e.T.Fatalf("waiting until %s: %v", what, err)
	}
}

// Untouched fails the test if an object was written to since it was read.
func (e *Env) Untouched(objects ...*apiserver.Object) {
	e.T.Helper()
	for _, object := range objects {
		Equal(e.T, object.GetKind()+" "+object.GetName(), e.Get(object).Object, object.Object)
	}
}

// NeedCollector starts the garbage collector, or skips the test.
func (e *Env) NeedCollector() {
	e.T.Helper()
	if !e.HasCollector() {
		e.T.Skipf("needs kube-controller-manager, which is not in %s", e.Assets)
	}
	Must(e.T, e.StartCollector(e.T.Context()))
}

// User makes a user with these RBAC rules, written in YAML, and returns the name for --as.
func (e *Env) User(rules ...string) string {
	e.T.Helper()
	name := "user-" + rand.String(6)
	// A rule of its own tells when the authorizer has caught up.
	rules = append(rules, fmt.Sprintf("{nonResourceURLs: [/%s], verbs: [get]}", name))
	e.Create(apiserver.Parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}`, name, strings.Join(rules, ",")))
	e.Create(apiserver.Parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, name))
	e.Eventually("the role is in force", func() bool {
		review := apiserver.Parse(`{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: %[1]s, nonResourceAttributes: {path: /%[1]s, verb: get}}}`, name)
		return apiserver.Field(e.Create(review), "status.allowed") == true
	})
	return name
}

// Lease returns the plugin's Lease, by name only.
func Lease() *apiserver.Object {
	return apiserver.Parse(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: kubectl-machines}}`)
}

// DocumentedUser makes a user with the role that docs/permissions.md gives for a command.
func (e *Env) DocumentedUser(command string) string {
	e.T.Helper()
	_, section, _ := strings.Cut(ReadFile(e.T, filepath.Join(apiserver.Root(), "docs", "permissions.md")), "\n## "+command+"\n")
	var rules []string
	for _, rule := range apiserver.Parse("%s", strings.TrimPrefix(strings.Split(section, "```")[1], "yaml")).Object["rules"].([]any) {
		encoded, _ := json.Marshal(rule)
		rules = append(rules, string(encoded))
	}
	return e.User(rules...)
}
