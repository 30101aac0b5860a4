package render

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/filetree/treetest"
)

const (
	fewObjects = 12
	drop       = "patch: '{$patch: delete, kind: Any, metadata: {name: any}}'"
)

func lines(count int, line string) (text string) {
	for i := range count {
		text += strings.ReplaceAll(line, "#", fmt.Sprint(i)) + "\n"
	}
	return text
}

// built counts the objects that a render built and did not take over.
func built(before, after Result) (count int) {
	for key, piece := range after.Inputs.kept {
		if before.Inputs.kept[key] != piece {
			count += len(piece.Output.Objects)
		}
	}
	return count
}

// teams returns a list whose entries are short lists, the first of which leads to a file of many objects.
func teams() treetest.Files {
	files := treetest.Files{
		"all/kustomization.yaml":  "namespace: prod\nresources:\n" + lines(directoryThreshold, "- ../team#"),
		"long/kustomization.yaml": "{namePrefix: a-, buildMetadata: [originAnnotations], resources: [all.yaml], configMapGenerator: [{name: settings}]}",
		"long/all.yaml":           lines(2*fewObjects, "---\n{apiVersion: v1, kind: Service, metadata: {name: s#}}") + "---\n" + gadget(0, ""),
	}
	for i := range directoryThreshold {
		files[fmt.Sprint("team", i, "/kustomization.yaml")] = fmt.Sprintf("secretGenerator: [{name: t%d}]", i)
	}
	files["team0/kustomization.yaml"] = "resources: [../long]"
	return files
}

func TestWhatIsLargeIsTakenApartWhereverItLies(t *testing.T) {
	pool := newTestPool(t)
	pool.many = fewObjects
	for name, more := range map[string]treetest.Files{
		"in an entry of a long list": {"top/kustomization.yaml": "resources: [../all]"},
		"under short lists":          {"top/kustomization.yaml": "{buildMetadata: [originAnnotations], resources: [../team0]}"},
		"in a plain directory": {
			"top/a.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: loose}}", "top/b/kustomization.yaml": "resources: [../../team0]", "top/c/kustomization.yaml": "resources: [../../team1]",
		},
		"in two entries": {"top/kustomization.yaml": "resources: [../all, ../again]", "again/kustomization.yaml": "{namespace: again, resources: [../long]}"},
	} {
		t.Run(name, func(t *testing.T) {
			files := teams()
			maps.Copy(files, more)
			before := wantAsWhole(t, pool, files, "top", Inputs{})
			files["long/all.yaml"] = strings.Replace(files["long/all.yaml"], "name: s7}", "name: s7}, changed: true", 1)
			if before.Inputs.IsUnchanged(treetest.New(files)) {
				t.Error("the commit counts as no change")
			}
			after := wantAsWhole(t, pool, files, "top", before.Inputs)
			if count := built(before, after); after.Err != nil || count < 1 || count > 2 {
				t.Errorf("a commit to one document built %d objects, and gave %v", count, after.Err)
			}
			if fresh := wantAsWhole(t, pool, files, "top", Inputs{}); string(fresh.Inputs.Bytes()) != string(after.Inputs.Bytes()) {
				t.Error("a restart would record other inputs, and so write the inventory")
			}
		})
	}
}

func TestFirstDirectoryLeadsWhenItIsTakenApartToo(t *testing.T) {
	files, pool := appThreshold("settings.yaml, ../first, ../narrow", "commonAnnotations: {a: b}"), newTestPool(t)
	files["first/kustomization.yaml"], pool.many = "secretGenerator:\n"+lines(fewObjects, "- name: first#"), fewObjects
	if all := strings.Join(describeAll(wantAsWhole(t, pool, files, "all", Inputs{})), "\n"); !strings.Contains(all, `"annotations":{"a":"b"},"name":"p1"`) {
		t.Errorf("the later directory's setting won:\n%s", all)
	}
}

func TestEntryThatCannotBeTakenApartCostsOnlyItself(t *testing.T) {
	files, pool := teams(), newTestPool(t)
	pool.many = fewObjects
	files["team0/kustomization.yaml"] = "resources: [../long]\npatches:\n" + lines(20, "- {target: {name: s#}, patch: '- {op: replace, path: /metadata/name, value: r#}'}")
	if result := wantAsWhole(t, pool, files, "all", Inputs{}); len(piecesOf(result.Inputs)) != directoryThreshold {
		t.Errorf("it gives %d pieces and %v", len(piecesOf(result.Inputs)), result.Err)
	}
}

func TestDocumentsOfALongFileReadAsInTheFile(t *testing.T) {
	const note = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note}\ndata:\n  text: |+\n    line"
	pool := newTestPool(t)
	pool.many = fewObjects
	for name, c := range map[string]struct{ end, says string }{
		"no last line end": {note, ""},
		"blank lines":      {note + "\n\n---\n---\n# nothing\n--- # more\n", ""},
		"a List":           {"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: l, annotations: {a: 0x10}}}]}", ""},
		"a duplicate":      {"{apiVersion: v1, kind: Service, metadata: {name: s1}}", "s1"},
		"no name":          {"{apiVersion: v1, kind: Service}", "all/all.yaml:26: the object has no metadata.name"},
		"a bad label":      {"{apiVersion: v1, kind: Service, metadata: {name: x, labels: {a: 1}}}", "all/all.yaml: Service x: the value of"},
	} {
		t.Run(name, func(t *testing.T) {
			files := treetest.Files{
				"all/kustomization.yaml": "resources: [all.yaml]",
				"all/all.yaml":           lines(fewObjects, "---\n{apiVersion: v1, kind: Service, metadata: {name: s#}}") + "---\n" + c.end,
			}
			result := wantAsWhole(t, pool, files, "all", Inputs{})
			if c.says == "" && len(piecesOf(result.Inputs)) != fewObjects+1 || c.says != "" && !strings.Contains(fmt.Sprint(result.Err), c.says) {
				t.Errorf("it gives %d pieces and %v", len(piecesOf(result.Inputs)), result.Err)
			}
		})
	}
}

func TestEntryForOneAppBuildsOnlyThatApp(t *testing.T) {
	pool := newTestPool(t)
	for list, entry := range map[string]string{
		"images":  "- {name: example.com/i#, newTag: v#v}",
		"patches": "- {target: {name: p#}, patch: '- {op: add, path: /version, value: v#v}'}",
	} {
		files := apps("secretGenerator: [{name: a}]", "secretGenerator: [{name: b}]")
		for i := range directoryThreshold {
			files[fmt.Sprint(i, "/kustomization.yaml")] = "resources: [pod.yaml]"
			files[fmt.Sprint(i, "/pod.yaml")] = fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{image: 'example.com/i%[1]d:1'}]}}", i)
		}
		files["all/kustomization.yaml"] += "\n" + list + ":\n" + lines(directoryThreshold+1, entry)
		before := wantAsWhole(t, pool, files, "all", Inputs{})
		files["all/kustomization.yaml"] = strings.Replace(files["all/kustomization.yaml"], "v3v", "next", 1)
		if after := wantAsWhole(t, pool, files, "all", before.Inputs); after.Err != nil || built(before, after) != 1 {
			t.Errorf("one of the %s built %d objects, and gave %v", list, built(before, after), after.Err)
		}
		files["5/pod.yaml"] = "{apiVersion: v1, kind: Pod, metadata: {name: p5, labels: {number: 1}}}"
		if failed := wantAsWhole(t, pool, files, "all", before.Inputs); failed.Err == nil || len(piecesOf(failed.Inputs)) < directoryThreshold {
			t.Errorf("beside the %s, a fault in one app gives %v, by %d pieces", list, failed.Err, len(piecesOf(failed.Inputs)))
		}
	}
}

func TestWhatAPieceLacksOfALongListMakesNoDifference(t *testing.T) {
	const pod = "\n{apiVersion: v1, kind: Pod, metadata: {name: x, annotations: {a: b}}, spec: {containers: [{image: 'db:14'}]}}"
	patches := "patches:\n" + lines(stepThreshold, "- {target: {name: c#}, patch: '{kind: Any, metadata: {name: any}, immutable: true}'}")
	patchX := "- {target: {name: x}, patch: '- {op: add, path: /first, value: 1}'}\n"
	pool := newTestPool(t)
	for name, c := range map[string]struct {
		a, keys string
		fails   bool
	}{
		"an image that a later entry renames": {pod, "images:\n" + lines(stepThreshold, "- {name: i#}") + "- {name: db, newTag: '16'}\n- {name: 'db:14', newName: old}", false},
		"a fault in a patch for no app":       {pod, patches + "- {target: {name: none}, patch: no patch}", true},
		"a patch that another rests on":       {pod, patches + patchX + "- {target: {kind: Pod}, patch: '- {op: move, from: /first, path: /second}'}", false},
		"duplicates that only hashes part": {
			"configMapGenerator: [{name: a, literals: [K=1]}]", strings.Replace(patches, "\n", "\n- {target: {name: b}, patch: '- {op: replace, path: /metadata/name, value: a}'}\n", 1), true,
		},
		"a name in annotations that are nulled": {
			"namePrefix: a-" + pod, "configurations: [../none.yaml]\npatches:\n- {target: {name: x}, " + drop + "}\n- patch: '{apiVersion: v1, kind: Pod, metadata: {name: a-x, annotations: null}}'", true,
		},
		"a name in replaced annotations": {
			"\n{apiVersion: v1, kind: ConfigMap, metadata: {name: from}, data: {k: v}}",
			"namePrefix: p-\ncomponents: [../adds]\nreplacements: [{source: {name: from, fieldPath: data}, targets: [{select: {kind: Pod}, fieldPaths: [metadata.annotations]}]}]\n" + patches + patchX, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := apps(c.a, "configMapGenerator: [{name: b}]")
			files["none.yaml"] = "{}"
			files["adds/kustomization.yaml"], files["adds/pod.yaml"] = "{kind: Component, resources: [pod.yaml]}", pod
			files["all/kustomization.yaml"] += "\n" + c.keys
			if err := wantAsWhole(t, pool, files, "all", Inputs{}).Err; (err != nil) != c.fails {
				t.Errorf("the render gave %v", err)
			}
		})
	}
}

func TestReplacementsOfNamesAreOneStage(t *testing.T) {
	files := appThreshold("settings.yaml", "replacements: ["+lines(12, "{source: {name: settings, fieldPath: data.zone}, targets: [{select: {name: p#}, fieldPaths: [metadata.namespace], options: {create: true}}]},")+"]")
	result := wantAsWhole(t, newTestPool(t), files, "all", Inputs{})
	if count := built(Result{}, result); result.Err != nil || count > 2*len(result.Objects) || len(piecesOf(result.Inputs)) < 8 {
		t.Errorf("it built %d objects to give %d in %d pieces, and %v", count, len(result.Objects), len(piecesOf(result.Inputs)), result.Err)
	}
}

func TestBuildsOfEarlierStagesAreKeptOnlyWithinTheLimit(t *testing.T) {
	files := treetest.Files{"all/kustomization.yaml": "resources:\n" + lines(entryThreshold, "- #.yaml") + "transformers:\n" +
		lines(5, "- '{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: t#}, prefix: a, fieldSpecs: [{path: metadata/name}]}'")}
	for i := range entryThreshold {
		files[fmt.Sprint("all/", i, ".yaml")] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {k: %s}}", i, strings.Repeat("x", 300<<10))
	}
	pool := newTestPool(t)
	pool.limits.Memory, pool.many = 40<<20, entryThreshold
	result, size := pool.Render(t.Context(), treetest.New(files), Request{Dir: "all"}, Inputs{}), 0
	for _, piece := range result.Inputs.kept {
		size += piece.size()
	}
	if result.Err != nil || len(piecesOf(result.Inputs)) != entryThreshold || int64(size) > pool.limits.Memory {
		t.Errorf("it keeps %d MiB, and gives %d pieces and %v", size>>20, len(piecesOf(result.Inputs)), result.Err)
	}
}

func TestDirectoryNamedLikeARemoteIsItself(t *testing.T) {
	files := apps("secretGenerator: [{name: a}]", "secretGenerator: [{name: b}]")
	files["kustomization.yaml"], files["github.com/org/app/kustomization.yaml"] = "resources: [all]", "secretGenerator: [{name: own}]"
	if result := wantAsWhole(t, newTestPool(t), files, "github.com/org/app", Inputs{}); len(result.Objects) != 1 {
		t.Errorf("it gives %d objects and %v", len(result.Objects), result.Err)
	}
}

func TestOriginOfARemoteIsTheSameInEveryPiece(t *testing.T) {
	files, pool := apps("secretGenerator: [{name: a}]", "secretGenerator: [{name: b}]"), newTestPool(t)
	files["all/kustomization.yaml"] = "buildMetadata: [originAnnotations]\n" +
		strings.Replace(files["all/kustomization.yaml"], "[", "['https://example.com/one.yaml', 'https://example.com/two.yaml', ", 1)
	tree, request := treetest.New(files), Request{Dir: "all", Fetch: func(_ context.Context, r Remote) (Fetched, error) {
		return Fetched{Content: []byte("{apiVersion: v1, kind: Pod, metadata: {name: " + path.Base(r.URL) + "}}"), Version: "1"}, nil
	}}
	got, want := pool.Render(t.Context(), tree, request, Inputs{}), pool.run(t.Context(), tree, job{Request: request}).result()
	if got.Err != nil || !slices.Equal(describeAll(got), describeAll(want)) {
		t.Errorf("want %v, got %v and %v", describeAll(want), describeAll(got), got.Err)
	}
}

func TestTenantsStayApartUnderWhatNamesTheirObjects(t *testing.T) {
	pool := newTestPool(t)
	pool.crowd = directoryThreshold
	for _, keys := range []string{
		"replicas: [{name: web, count: 2}]",
		"patches: [{target: {name: web, namespace: n2}, " + drop + "}]",
		"patches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: n2}, spec: {paused: true}}'}]",
	} {
		files := treetest.Files{
			"all/kustomization.yaml": keys + "\nresources:\n" + lines(directoryThreshold, "- ../#"), "web.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}",
		}
		for i := range directoryThreshold {
			files[fmt.Sprint(i, "/kustomization.yaml")] = fmt.Sprintf("{namespace: n%d, resources: [../web.yaml]}", i)
		}
		if result := wantAsWhole(t, pool, files, "all", Inputs{}); result.Err != nil || len(piecesOf(result.Inputs)) != directoryThreshold {
			t.Errorf("%s gives %d pieces and %v", keys, len(piecesOf(result.Inputs)), result.Err)
		}
	}
}

func TestDuplicatesThatLastOnlyBetweenTwoSteps(t *testing.T) {
	const (
		rename = "{target: {labelSelector: moves}, patch: '- {op: replace, path: /metadata/name, value: %s}'}, "
		check  = "{target: {kind: Pod}, patch: '{kind: Any, metadata: {name: any}, checked: true}'}, "
	)
	pool, toB := newTestPool(t), fmt.Sprintf(rename, "b")+check
	for name, keys := range map[string]string{
		"renamed again":            "patches: [" + toB + fmt.Sprintf(rename, "c") + "]",
		"deleted by its old name":  "patches: [" + toB + "{target: {name: a}, " + drop + "}]",
		"by an inline transformer": "transformers: [../rename.yaml, '{apiVersion: builtin, kind: NamespaceTransformer, metadata: {name: t, namespace: one}}']",
		"within a component":       "components: [../twice]",
		"made by a component":      "components: [../move], patches: [{target: {labelSelector: moves}, " + drop + "}]",
	} {
		t.Run(name, func(t *testing.T) {
			files := apps("\n{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {moves: a}}}", "\n{apiVersion: v1, kind: Pod, metadata: {name: b}}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: b}}")
			files["twice/kustomization.yaml"] = "{kind: Component, patches: [" + toB + fmt.Sprintf(rename, "c") + "]}"
			files["rename.yaml"] = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: r}, " + strings.TrimSuffix(fmt.Sprintf(rename, "c")[1:], ", ")
			files["move/kustomization.yaml"] = "{kind: Component, namespace: one, secretGenerator: [{name: moved}]}"
			files["all/kustomization.yaml"] += "\n" + keys
			if wantAsWhole(t, pool, files, "all", Inputs{}).Err == nil {
				t.Error("two objects were one, and that was no error")
			}
		})
	}
}

func TestFaultOfAListIsToldAsTheFileHasIt(t *testing.T) {
	files, pool := apps("secretGenerator: [{name: a}]", "secretGenerator: [{name: b}]"), newTestPool(t)
	files["all/kustomization.yaml"] += "\n" + `configMapGenerator: [{name: odd, literals: ["K=\x7f"]}]`
	whole := pool.run(t.Context(), treetest.New(files), job{Request: Request{Dir: "all"}})
	if err := wantAsWhole(t, pool, files, "all", Inputs{}).Err; err == nil || err.Error() != whole.err.Error() {
		t.Errorf("want %v, got %v", whole.err, err)
	}
}
