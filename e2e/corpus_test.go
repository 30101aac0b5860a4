package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// kustomizeBuild returns what the real kustomize makes of a directory.
func kustomizeBuild(tb testing.TB, dir string) string {
	tb.Helper()
	return mustRun(tb, "kustomize", "build", dir)
}

func TestCorpusConvergesAndThenRests(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		syncs   string
		objects map[string]int
	}{
		"podinfo": {"[{path: 'podinfo/overlays/*'}]", map[string]int{
			"podinfo/overlays/dev": 25, "podinfo/overlays/staging": 25, "podinfo/overlays/production": 25,
		}},
		"online-boutique": {"[{path: online-boutique}]", map[string]int{"online-boutique": 35}},
		"kube-prometheus": {"[{path: kube-prometheus}]", map[string]int{"kube-prometheus": 131}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			manifests := corpus(t, name)
			w := newTestEnv(t, private(true), "syncs: "+c.syncs)
			w.Push(manifests)
			if out, code := w.RunOnce(); code != 0 || strings.Contains(out, "SyncFailed") {
				t.Fatalf("one run exited with %d:\n%s", code, out)
			}
			for _, inv := range w.ListInventories() {
				if len(inv.Entries) != c.objects[inv.Dir] || inv.Status.State != inventory.Synced {
					t.Errorf("%s has %d objects and is %s; want %d, Synced", inv.Dir, len(inv.Entries), inv.Status.State, c.objects[inv.Dir])
				}
			}
			for dir := range c.objects {
				w.expectClusterMatchesKustomize(dir)
			}

			if got := writes(w.RecordRequests(w.Start)); len(got) > 0 {
				t.Errorf("a start on a converged cluster wrote %q", got)
			}
			if got := w.RecordRequests(w.WaitForPolls); len(got) > 0 {
				t.Errorf("polls caused %+v", got)
			}
			if got := writes(w.RecordRequests(w.Restart)); len(got) > 0 {
				t.Errorf("a restart wrote %q", got)
			}
			w.ExpectWrites(func() { w.Push(files{"README.md": "unrelated"}) })
			w.ExpectNoDrift()
		})
	}
}

// expectClusterMatchesKustomize has kubectl find any value in the cluster that is not kustomize's.
func (w *testEnv) expectClusterMatchesKustomize(dir string) {
	w.t.Helper()
	diff, err := w.cluster.RunKubectl(w.t.Context(), kustomizeBuild(w.t, filepath.Join(w.remote.Work, dir)), "diff", "--server-side", "--force-conflicts", "-f", "-")
	if err != nil {
		w.t.Errorf("the cluster differs from kustomize build %s: %v\n%s", dir, err, diff)
	}
}

func newAppMeshEnv(t *testing.T) *testEnv {
	t.Helper()
	crds := corpus(t, "app-mesh")
	w := newTestEnv(t, plain, oneSync)
	w.InstallCRDs(crds["app-mesh/appmesh.k8s.aws_virtualrouters.yaml"])
	return w
}

func TestRoutesOfAnotherManagerOutliveUnrelatedCommits(t *testing.T) {
	t.Parallel()
	w := newAppMeshEnv(t)
	w.Deploy(files{"app/router.yaml": router(""), "app/c.yaml": configMap("c", "k: v")})
	w.Patch("flagger", "virtualrouter/shop", "spec: {routes: ["+route("canary", 100)+"]}")
	w.WaitForEvent("DriftPreserved", "spec.routes: flagger added it")
	routes, version := w.GetField("virtualrouter/shop", "spec.routes"), w.GetField("virtualrouter/shop", "metadata.resourceVersion")

	w.ExpectWrites(func() { w.Push(files{"app/c.yaml": configMap("c", "k: new")}) }, "patch configmaps/c")
	w.ExpectField("virtualrouter/shop", "spec.routes", routes)
	w.ExpectField("virtualrouter/shop", "metadata.resourceVersion", version)
}

func TestRouterWithFinalizerIsUpdatedInPlace(t *testing.T) {
	t.Parallel()
	w := newAppMeshEnv(t)
	w.Deploy(files{"app/router.yaml": router("", route("main", 2000))})
	w.Patch("appmesh-controller", "virtualrouter/shop", "metadata: {finalizers: [finalizers.appmesh.k8s.aws/aws-appmesh-resources]}")
	uid := w.GetUID("virtualrouter/shop")

	w.ExpectWrites(func() { w.Push(files{"app/router.yaml": router("", route("main", 3000))}) }, "patch virtualrouters/shop")
	w.ExpectField("virtualrouter/shop", "spec.routes[name=main].httpRoute.retryPolicy.perRetryTimeout.value", "3000")
	w.ExpectField("virtualrouter/shop", "metadata.uid", uid)
	w.ExpectField("virtualrouter/shop", "metadata.finalizers", `["finalizers.appmesh.k8s.aws/aws-appmesh-resources"]`)
	w.ExpectObjects("virtualrouter/shop")
	if slices.ContainsFunc(w.ListRequests(), func(r sandbox.Request) bool { return r.Verb == "delete" }) {
		t.Error("the agent sent a deletion")
	}
	w.ExpectNoDrift()
}
