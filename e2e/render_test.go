package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/filetree/treetest"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/render"
)

func TestRenderEqualsKustomizeBuild(t *testing.T) {
	t.Parallel()
	pool := render.NewPool(render.Limits{FileSize: 64 << 20, Objects: 1000, Time: 10 * time.Minute, Memory: 2 << 30})
	t.Cleanup(pool.Close)
	for _, dir := range []string{
		"podinfo/overlays/dev", "podinfo/overlays/staging", "podinfo/overlays/production", "kube-prometheus", "online-boutique",
		"online-boutique/tests/memorystore-with-all-components", "online-boutique/tests/spanner-with-all-components",
		"online-boutique/tests/service-mesh-istio-with-all-components",
	} {
		t.Run(dir, func(t *testing.T) {
			name, _, _ := strings.Cut(dir, "/")
			expectRenderEqualsKustomize(t, pool, corpus(t, name), dir)
		})
	}
	t.Run("all of the corpus, in pieces", func(t *testing.T) {
		tree := merged(corpus(t, "podinfo"), corpus(t, "online-boutique"), corpus(t, "kube-prometheus"))
		var entries []string
		for i, base := range []string{"kube-prometheus", "podinfo/overlays/dev", "podinfo/overlays/staging", "podinfo/overlays/production", "online-boutique"} {
			entries = append(entries, "../"+base, fmt.Sprint("../copy", i))
			tree[fmt.Sprintf("copy%d/kustomization.yaml", i)] = fmt.Sprintf("{namespace: n%d, namePrefix: p%[1]d-, resources: [../podinfo/bases/backend]}", i)
		}
		tree["all/kustomization.yaml"] = "{labels: [{pairs: {cluster: prod}}], images: [{name: redis, newTag: '9'}], resources: [" + strings.Join(entries, ", ") + "]}"
		expectRenderEqualsKustomize(t, pool, tree, "all")
	})
	t.Run("awkward values", func(t *testing.T) {
		expectRenderEqualsKustomize(t, pool, files{
			"base/kustomization.yaml": "resources: [all.yaml]\nconfigMapGenerator: [{name: env, literals: [A=1]}]\nsecretGenerator: [{name: pw, literals: [P=x]}]",
			"base/all.yaml": documents(deployment("image: web, envFrom: [{configMapRef: {name: env}}, {secretRef: {name: pw}}]", ""), `
apiVersion: example.com/v1
kind: Gadget
metadata: {name: g, annotations: {number: 1.10, flag: true}}
spec:
  words: [yes, no, on, 010, 0x10, 1e3, 1_000, 1.0, "1", ~, 2026-01-02, 12:30, 9007199254740993, "<&>"]
  kept: |+
    line

  folded: >-
    one
    two
`),
			"app/kustomization.yaml": `namespace: shop
namePrefix: p-
commonAnnotations: {team: "007"}
resources: [../base]
images: [{name: web, newTag: "1.10"}]
patches: [{target: {kind: Gadget}, patch: '- {op: add, path: /spec/added, value: {count: 5}}'}]
replacements: [{source: {kind: Gadget, fieldPath: spec.added.count}, targets: [{select: {kind: Deployment}, fieldPaths: [spec.replicas], options: {create: true}}]}]`,
		}, "app")
	})
}

func expectRenderEqualsKustomize(t *testing.T, pool *render.Pool, tree sandbox.Files, dir string) {
	t.Helper()
	root := t.TempDir()
	for name, content := range tree {
		require(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	want := map[string]any{}
	for document := range strings.SplitSeq(kustomizeBuild(t, filepath.Join(root, dir)), "\n---\n") {
		u := &unstructured.Unstructured{}
		require(t, yaml.Unmarshal([]byte(document+"\n"), u))
		asApplied(u)
		want[u.GetKind()+"/"+u.GetNamespace()+"/"+u.GetName()] = u.Object
	}

	result := pool.Render(t.Context(), treetest.New(treetest.Files(tree)), render.Request{Dir: dir}, render.Inputs{})
	require(t, result.Err)
	got := map[string]any{}
	for _, d := range result.Objects {
		content, err := object.Decode(d.JSON)
		require(t, err)
		(&unstructured.Unstructured{Object: content}).SetNamespace(d.ID.Namespace)
		got[d.ID.Kind+"/"+d.ID.Namespace+"/"+d.ID.Name] = content
		if _, exists := tree[d.File]; !exists {
			t.Errorf("%s does not come from a file of the repository", d)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-kustomize +trueup:\n%s", diff)
	}
}

// asApplied makes the changes that Trueup makes on purpose.
func asApplied(u *unstructured.Unstructured) {
	plain, _, _ := unstructured.NestedStringMap(u.Object, "stringData")
	encoded, _, _ := unstructured.NestedStringMap(u.Object, "data")
	if u.GetKind() == "Secret" {
		for key, value := range encoded {
			_ = unstructured.SetNestedField(u.Object, strings.ReplaceAll(value, "\n", ""), "data", key)
		}
		for key, value := range plain {
			_ = unstructured.SetNestedField(u.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
		}
	}
	for _, path := range [][]string{{"stringData"}, {"status"}, {"metadata", "creationTimestamp"}} {
		unstructured.RemoveNestedField(u.Object, path...)
	}
}
