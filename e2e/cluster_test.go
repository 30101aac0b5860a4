package e2e

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// resources has the kinds that tests name, as "kind/name" or "kind/namespace/name".
// A leading slash marks one with no namespace.
var resources = map[string]string{
	"configmap": "configmaps.v1.", "secret": "secrets.v1.", "service": "services.v1.", "serviceaccount": "serviceaccounts.v1.",
	"pod": "pods.v1.", "event": "events.v1.", "persistentvolumeclaim": "persistentvolumeclaims.v1.",
	"namespace": "/namespaces.v1.", "persistentvolume": "/persistentvolumes.v1.",
	"deployment": "deployments.v1.apps", "daemonset": "daemonsets.v1.apps", "replicaset": "replicasets.v1.apps", "job": "jobs.v1.batch",
	"statefulset":             "statefulsets.v1.apps",
	"horizontalpodautoscaler": "horizontalpodautoscalers.v2.autoscaling", "ingress": "ingresses.v1.networking.k8s.io",
	"lease":       "leases.v1.coordination.k8s.io",
	"rolebinding": "rolebindings.v1.rbac.authorization.k8s.io", "clusterrole": "/clusterroles.v1.rbac.authorization.k8s.io",
	"customresourcedefinition":     "/customresourcedefinitions.v1.apiextensions.k8s.io",
	"mutatingwebhookconfiguration": "/mutatingwebhookconfigurations.v1.admissionregistration.k8s.io",
	"virtualrouter":                "virtualrouters.v1beta2.appmesh.k8s.aws",
	"gadget":                       "gadgets.v1.$NS.example.com", "gadgetv2": "gadgets.v2.$NS.example.com", "planet": "/planets.v1.$NS.example.com",
}

func (w *testEnv) resolveResource(ref string) (dynamic.ResourceInterface, string) {
	w.t.Helper()
	parts := strings.Split(w.expand(ref), "/")
	name, clusterWide := strings.CutPrefix(w.expand(resources[parts[0]]), "/")
	gvr, _ := schema.ParseResourceArg(name)
	switch {
	case gvr == nil:
		w.t.Fatalf("add the kind of %s to resources", ref)
	case clusterWide:
		return w.client.Resource(*gvr), parts[len(parts)-1]
	case len(parts) == 3:
		return w.client.Resource(*gvr).Namespace(parts[1]), parts[2]
	}
	return w.client.Resource(*gvr).Namespace(w.ns), parts[len(parts)-1]
}

// Get returns an object, or nil if it is absent.
func (w *testEnv) Get(ref string) *unstructured.Unstructured {
	w.t.Helper()
	resource, name := w.resolveResource(ref)
	found, err := resource.Get(w.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require(w.t, err)
	return found
}

// List returns the objects of a kind that a label selector matches.
func (w *testEnv) List(kind, selector string) []unstructured.Unstructured {
	w.t.Helper()
	resource, _ := w.resolveResource(kind)
	list, err := resource.List(w.t.Context(), metav1.ListOptions{LabelSelector: w.expand(selector)})
	require(w.t, err)
	return list.Items
}

const absent = "<absent>"

// GetField returns a field's text, a map's or a list's JSON, or absent.
func (w *testEnv) GetField(ref, path string) string {
	w.t.Helper()
	return fieldOf(w.Get(ref), path)
}

func fieldOf(u *unstructured.Unstructured, path string) string {
	if u == nil {
		return absent
	}
	value, found := field.Get(u.Object, field.MustParse(path))
	if text, isText := value.(string); isText {
		return text
	}
	if !found {
		return absent
	}
	return string(object.Encode(value))
}

func (w *testEnv) GetUID(ref string) string { return w.GetField(ref, "metadata.uid") }

// WaitForField waits until a field has a value.
func (w *testEnv) WaitForField(ref, path, want string) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if got := w.GetField(ref, path); got != w.expand(want) {
			return fmt.Sprintf("%s of %s is %s, want %s", path, ref, got, want)
		}
		return ""
	})
}

// ExpectField fails at once unless a field has a value.
func (w *testEnv) ExpectField(ref, path, want string) {
	w.t.Helper()
	if got := w.GetField(ref, path); got != w.expand(want) {
		w.t.Fatalf("%s of %s is %s, want it still to be %s", path, ref, got, want)
	}
}

// WaitForDeletion waits until objects are absent.
func (w *testEnv) WaitForDeletion(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		w.WaitForField(ref, "metadata.uid", absent)
	}
}

// ExpectObjects fails at once if an object is absent or being deleted.
func (w *testEnv) ExpectObjects(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		if u := w.Get(ref); u == nil || u.GetDeletionTimestamp() != nil {
			w.t.Fatalf("%s is gone or being deleted", ref)
		}
	}
}

// RunKubectl runs the real kubectl in the test environment's namespace.
func (w *testEnv) RunKubectl(args ...string) string {
	w.t.Helper()
	return w.RunKubectlWithInput("", args...)
}

// RunKubectlWithInput gives kubectl a standard input. A patch may be written in YAML.
func (w *testEnv) RunKubectlWithInput(stdin string, args ...string) string {
	w.t.Helper()
	expanded := []string{"--namespace", w.ns}
	for i, arg := range args {
		if i > 0 && args[i-1] == "-p" {
			patch, err := yaml.YAMLToJSON([]byte(arg))
			require(w.t, err)
			arg = string(patch)
		}
		expanded = append(expanded, w.expand(arg))
	}
	out, err := w.cluster.RunKubectl(w.t.Context(), w.expand(stdin), expanded...)
	require(w.t, err)
	return out
}

func (w *testEnv) parseManifest(manifest string) (*unstructured.Unstructured, dynamic.ResourceInterface) {
	w.t.Helper()
	u := &unstructured.Unstructured{}
	require(w.t, yaml.Unmarshal([]byte(w.expand(manifest)), u))
	ref := strings.ToLower(u.GetKind())
	if u.GetNamespace() != "" {
		ref += "/" + u.GetNamespace()
	}
	resource, _ := w.resolveResource(ref + "/" + u.GetName())
	return u, resource
}

// Create makes an object as a program called "installer" would.
func (w *testEnv) Create(manifest string) {
	w.t.Helper()
	u, resource := w.parseManifest(manifest)
	_, err := resource.Create(w.t.Context(), u, metav1.CreateOptions{FieldManager: "installer"})
	require(w.t, err)
}

// Patch merges YAML into an object, as the given field manager.
func (w *testEnv) Patch(manager, ref, patch string, subresource ...string) {
	w.t.Helper()
	resource, name := w.resolveResource(ref)
	data, err := yaml.YAMLToJSON([]byte(w.expand(patch)))
	require(w.t, err)
	_, err = resource.Patch(w.t.Context(), name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: manager}, subresource...)
	require(w.t, err)
}

// Delete deletes an object if it is there.
func (w *testEnv) Delete(ref string) {
	w.t.Helper()
	resource, name := w.resolveResource(ref)
	if err := resource.Delete(w.t.Context(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		require(w.t, err)
	}
}

// InstallCRDs applies CRDs by hand, and waits until they are served.
func (w *testEnv) InstallCRDs(crds string) {
	w.t.Helper()
	w.RunKubectlWithInput(crds, "apply", "--server-side", "-f", "-")
	w.RunKubectlWithInput(crds, "wait", "--for", "condition=Established", "--timeout", "2m", "-f", "-")
}
