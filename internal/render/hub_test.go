package render

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/filetree/treetest"
)

const hubApps = 2 * entryThreshold

func gadget(i int, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p%[1]d}, spec: {containers: [{args: [$(V)]}], volumes: [{configMap: {name: settings}}]}}\n---\n"+
		"{apiVersion: a/v1, kind: Gadget, metadata: {name: g%[1]d}, %s}", i, more)
}

// appThreshold returns a list of apps that begins with first, and has the given keys too.
func appThreshold(first, keys string) treetest.Files {
	files := treetest.Files{
		"all/settings.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {zone: east}}",
		"all/local.yaml":            "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {config.kubernetes.io/local-config: 'true'}}, data: {zone: east}}",
		"copy.yaml":                 "- {source: {name: settings, fieldPath: data.zone}, targets: [{select: {kind: Pod}, fieldPaths: [metadata.labels.zone], options: {create: true}}]}",
		"zone/kustomization.yaml":   "{kind: Component, configMapGenerator: [{name: settings, literals: [zone=east]}], replacements: [{path: ../copy.yaml}]}",
		"references.yaml":           "nameReference: [{kind: Secret, fieldSpecs: [{kind: Gadget, path: uses}]}]",
		"taught/kustomization.yaml": "configurations: [../references.yaml]",
		"merge.yaml":                "{apiVersion: v1, kind: Pod, metadata: {name: p1}, merged: true}",
		"labeller.yaml":             "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {by: plugin}, fieldSpecs: [{path: metadata/labels, create: true}]}",
		"narrow.yaml":               "commonAnnotations: [{kind: Gadget, path: metadata/annotations, create: true}]",
		"narrow/kustomization.yaml": "configurations: [../narrow.yaml]",
	}
	entries := []string{first}
	for i := range hubApps {
		files[fmt.Sprint(i, "/kustomization.yaml")] = fmt.Sprintf("{resources: [all.yaml], secretGenerator: [{name: s%d}]}", i)
		files[fmt.Sprint(i, "/all.yaml")] = gadget(i, "")
		entries = append(entries, fmt.Sprint("../", i))
	}
	files["9/all.yaml"] = gadget(9, "uses: s50")
	files["all/kustomization.yaml"] = "{resources: [" + strings.TrimPrefix(strings.Join(entries, ", "), ", ") + "], " + keys + "}"
	return files
}

func TestWhatAListDoesToItsAppsLeavesThemApart(t *testing.T) {
	const patch = "patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {zone: west}}'}], "
	pool := newTestPool(t)
	for name, c := range map[string]struct{ first, keys, shows string }{
		"a replacement":             {"settings.yaml", "replacements: [{path: ../copy.yaml}]", `"zone":"east"`},
		"one from a local object":   {"local.yaml", "replacements: [{path: ../copy.yaml}]", `"zone":"east"`},
		"one from a patched object": {"local.yaml", patch + "replacements: [{path: ../copy.yaml}]", `"zone":"west"`},
		"one in a component":        {"", "components: [../zone]", `"labels":{"zone":"east"}`},
		"a generator":               {"", "configMapGenerator: [{name: settings}]", `"configMap":{"name":"settings-`},
		"a prefix":                  {"settings.yaml", "namePrefix: a-", `"configMap":{"name":"a-settings"}`},
		"a variable":                {"settings.yaml", "vars: [{name: V, objref: {apiVersion: v1, kind: ConfigMap, name: settings}}]", `"args":["settings"]`},
		"the list's configuration":  {"", "configurations: [../references.yaml]", `"uses":"s50-`},
		"an app's configuration":    {"../taught", "", `"uses":"s50-`},
		"a patch that deletes":      {"", "patches: [{target: {name: p1}, patch: '{$patch: delete, kind: Pod, metadata: {name: any}}'}]", `"name":"p2"`},
		"one that deletes a kind":   {"", "components: [../zone], patches: [{target: {kind: Secret}, " + drop + "}]", `"name":"p2"`},
		"a rename and its patch":    {"", "patches: [{target: {name: p1}, patch: '- {op: replace, path: /metadata/name, value: q}'}, {patch: '{apiVersion: v1, kind: Pod, metadata: {name: q}, new: true}'}]", `"new":true`},
		"a copied namespace":        {"settings.yaml", "replacements: [{source: {name: settings, fieldPath: data.zone}, targets: [{select: {kind: Gadget}, fieldPaths: [metadata.namespace], options: {create: true}}]}]", "east/g1"},
		"a namespace where none is": {"", "transformers: ['{apiVersion: builtin, kind: NamespaceTransformer, metadata: {name: t, namespace: shop}, unsetOnly: true}']", "shop/p1"},
		"an old merge patch":        {"", "patchesStrategicMerge: [../merge.yaml]", `"merged":true`},
		"an old JSON patch":         {"", "patchesJson6902: [{target: {name: p1}, patch: '- {op: add, path: /added, value: true}'}]", `"added":true`},
		"a transformer":             {"local.yaml", "transformers: [../labeller.yaml]", `"by":"plugin"`},
		"origins":                   {"", "buildMetadata: [originAnnotations]", `path: ../1/all.yaml`},
		"one that comes second":     {"settings.yaml, ../first, ../narrow", "commonAnnotations: {a: b}", `"annotations":{"a":"b"},"name":"p1"`},
	} {
		t.Run(name, func(t *testing.T) {
			files := appThreshold(c.first, c.keys)
			files["first/kustomization.yaml"] = "secretGenerator: [{name: first}]"
			before := wantAsWhole(t, pool, files, "all", Inputs{})
			if all := strings.Join(describeAll(before), "\n"); !strings.Contains(all, c.shows) {
				t.Fatalf("no object has %s; the render gave %v", c.shows, before.Err)
			}
			files["30/all.yaml"] = gadget(30, "changed: true")
			after := wantAsWhole(t, pool, files, "all", before.Inputs)
			if count := built(before, after); len(after.Inputs.parts) < 8 || count == 0 || count > len(after.Objects)/4 {
				t.Errorf("a commit to one app built %d of %d objects, which are in %d parts", count, len(after.Objects), len(after.Inputs.parts))
			}
		})
	}
}

func TestAppsThatBearOnWhatTheListDoes(t *testing.T) {
	const copies, rename = "replacements: [{path: ../copy.yaml}]", "replacements: [{sourceValue: other, targets: [{select: {labelSelector: twin}%s}]}]"
	twin := treetest.Files{"40/all.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p3, labels: {twin: a}}}"}
	pool := newTestPool(t)
	for name, c := range map[string]struct {
		keys  string
		files treetest.Files
		fails bool
	}{
		"a second source": {copies, treetest.Files{"40/all.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: settings}}"}, true},
		"no source":       {copies, treetest.Files{"all/settings.yaml": ""}, true},
		"a source's own reference": {copies, treetest.Files{
			"all/settings.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: settings}, data: {zone: a}, spec: {imagePullSecrets: [{name: s40}]}}",
		}, false},
		"a reference that is copied in": {copies, treetest.Files{
			"copy.yaml":         "{source: {name: settings, fieldPath: data.zone}, targets: [{select: {name: p3}, fieldPaths: [spec.imagePullSecrets.0.name], options: {create: true}}]}",
			"all/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {zone: s40}}",
		}, false},
		"a patch of what the hub refers to": {copies + ", patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: s40}, data: {a: Yg==}}'}]", treetest.Files{
			"all/settings.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: settings}, data: {zone: a}, spec: {imagePullSecrets: [{name: s40}]}}",
		}, false},
		"a duplicate that is deleted":         {"patches: [{target: {labelSelector: twin}, patch: '{$patch: delete, kind: Pod, metadata: {name: any}}'}]", twin, true},
		"one that is deleted by name":         {"patches: [{target: {name: p3, labelSelector: twin}, patch: '{$patch: delete, kind: Pod, metadata: {name: any}}'}]", twin, true},
		"a duplicate that is replaced":        {"patches: [{target: {labelSelector: twin}, patch: '[{\"op\": \"replace\", \"path\": \"\", \"value\": {\"kind\": \"Pod\", \"apiVersion\": \"v1\", \"metadata\": {\"name\": \"x\"}}}]'}]", twin, true},
		"a duplicate that is renamed":         {fmt.Sprintf(rename, ""), twin, true},
		"a duplicate that is renamed by path": {fmt.Sprintf(rename, ", fieldPaths: [metadata.name]"), twin, true},
	} {
		t.Run(name, func(t *testing.T) {
			files := appThreshold("settings.yaml", c.keys)
			maps.Copy(files, c.files)
			if result := wantAsWhole(t, pool, files, "all", Inputs{}); (result.Err != nil) != c.fails {
				t.Errorf("the render gave %v", result.Err)
			}
		})
	}
}

func TestObjectThatComesAndGoesWithinTheHub(t *testing.T) {
	const dropping = "{kind: Component, patches: [{target: {name: %s}, patch: '{$patch: delete, kind: Any, metadata: {name: any}}'}]}"
	pool := newTestPool(t)

	files := appThreshold("", "components: [../adds], replacements: [{path: ../copy.yaml}], "+
		"patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {zone: west}}'}]")
	files["adds/kustomization.yaml"], files["drop/kustomization.yaml"] = "{kind: Component, resources: [../all/settings.yaml]}", fmt.Sprintf(dropping, "settings")
	files["top/kustomization.yaml"] = "{resources: [../all], components: [../drop]}"
	if all := strings.Join(describeAll(wantAsWhole(t, pool, files, "top", Inputs{})), "\n"); strings.Count(all, `"zone":"west"`) != hubApps {
		t.Errorf("the patch did not reach every app:\n%s", all)
	}

	files = appThreshold("", "components: [../move, ../drop]")
	files["move/kustomization.yaml"] = "{kind: Component, namespace: one, namePrefix: c-, secretGenerator: [{name: moved}]}"
	files["drop/kustomization.yaml"], files["40/all.yaml"] = fmt.Sprintf(dropping, "c-p3"), "{apiVersion: v1, kind: Pod, metadata: {name: p3, namespace: other}}"
	if wantAsWhole(t, pool, files, "all", Inputs{}).Err == nil {
		t.Error("two objects became one, and that was no error")
	}
}

func TestChainOfReferencesIsNotBuiltOnceForEachLink(t *testing.T) {
	pool := newTestPool(t)
	for key, apart := range map[string]bool{"value": true, "name": false} {
		files := appThreshold("", "namespace: prod, configurations: [../references.yaml]")
		for i := range hubApps {
			files[fmt.Sprint(i, "/all.yaml")] = gadget(i, fmt.Sprintf("calls: {%s: p%d}", key, i+1))
		}
		result := wantAsWhole(t, pool, files, "all", Inputs{})
		if count := built(Result{}, result); result.Err != nil || count > 3*len(result.Objects) || apart && len(result.Inputs.parts) < 8 {
			t.Errorf("by %s, it built %d objects to give %d in %d parts, and %v", key, count, len(result.Objects), len(result.Inputs.parts), result.Err)
		}
	}
}

func TestLimitCountsTheHubWithTheRest(t *testing.T) {
	files, pool := appThreshold("", "components: [../zone]"), newTestPool(t)
	for limit, fits := range map[int]bool{3*hubApps + 1: true, 3 * hubApps: false} {
		pool.limits.Objects = limit
		if result := wantAsWhole(t, pool, files, "all", Inputs{}); (result.Err == nil) != fits {
			t.Errorf("a limit of %d gives %d objects and %v", limit, len(result.Objects), result.Err)
		}
	}
}
