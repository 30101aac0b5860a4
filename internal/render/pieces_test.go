package render

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/filetree/treetest"
)

func describeAll(result Result) (all []string) {
	for _, d := range result.Objects {
		all = append(all, d.ID.String()+" "+string(d.JSON))
	}
	slices.Sort(all)
	return append(all, fmt.Sprint(result.Err != nil, result.HasNoFiles, result.Kustomizations, slices.Sorted(slices.Values(result.Plain))))
}

func newTestPool(t *testing.T) *Pool {
	t.Helper()
	pool := NewPool(Limits{FileSize: 1 << 20, Objects: 10_000, Time: 10 * time.Minute, Memory: 1 << 30})
	t.Cleanup(pool.Close)
	return pool
}

// wantAsWhole renders as the agent does, and compares that with one build.
func wantAsWhole(t *testing.T, pool *Pool, files treetest.Files, dir string, earlier Inputs) Result {
	t.Helper()
	tree, request := treetest.New(files), Request{Dir: dir}
	got, want := pool.Render(t.Context(), tree, request, earlier), pool.run(t.Context(), tree, job{Request: request}).result()
	if diff := gocmp.Diff(describeAll(want), describeAll(got)); diff != "" {
		t.Fatalf("whole: %v\nin pieces: %v\n-whole +pieces:\n%s", want.Err, got.Err, diff)
	}
	return got
}

func piecesOf(in Inputs) []*outcome {
	return slices.DeleteFunc(slices.Clone(in.parts), (*outcome).hasPartitionPlan)
}

// hasHub reports whether every piece has read all that the first one has.
func hasHub(pieces []*outcome) bool {
	return !slices.ContainsFunc(pieces[1:], func(part *outcome) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(pieces[0].answers)), func(i input) bool { return part.answers[i] == "" })
	})
}

func TestPiecesGiveWhatTheWholeGives(t *testing.T) {
	first, _ := strconv.ParseUint(cmp.Or(os.Getenv("TRUEUP_SEED"), "1"), 10, 32)
	trees, _ := strconv.ParseUint(cmp.Or(os.Getenv("TRUEUP_TREES"), "40"), 10, 32)
	pool := newTestPool(t)
	var split, lent, deepened, renamed uint64
	for seed := first; seed < first+trees; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := grow(seed)
			pool.crowd, pool.many = 1+g.IntN(4), []int{objectThreshold, 2 + g.IntN(12)}[g.IntN(2)]
			dir := g.pick("clusters/prod", "clusters/prod", "clusters")
			result := wantAsWhole(t, pool, g.files, dir, Inputs{})
			if pieces := piecesOf(result.Inputs); result.Err == nil && len(pieces) > 1 {
				if split++; hasHub(pieces) {
					lent++
				}
				if len(result.Inputs.parts) > len(pieces)+1 {
					deepened++
				}
				if slices.ContainsFunc(result.Inputs.parts, func(o *outcome) bool {
					return o.hasPartitionPlan() && slices.ContainsFunc(o.Outline.Items, func(it item) bool { return it.Renames })
				}) {
					renamed++
				}
			}
			g.app(g.IntN(directoryThreshold))
			wantAsWhole(t, pool, g.files, dir, result.Inputs)
		})
	}
	t.Logf("of %d trees, %d were built in pieces: %d with a hub, %d with an entry taken apart in turn, and %d under a rename", trees, split, lent, deepened, renamed)
	if split < trees/5 || min(lent, deepened, renamed) == 0 && trees > 20 {
		t.Error("too few for the test to show much")
	}
}

// apps returns a list of independent apps, and two more whose files are given.
func apps(a, b string) treetest.Files {
	files, entries := treetest.Files{}, []string{"../a", "../b"}
	for dir, text := range map[string]string{"a": a, "b": b} {
		kustomization, objects, _ := strings.Cut(text, "\n")
		files[dir+"/kustomization.yaml"], files[dir+"/all.yaml"] = "{resources: [all.yaml], "+kustomization+"}", objects
	}
	for i := range directoryThreshold {
		files[fmt.Sprintf("%d/kustomization.yaml", i)] = fmt.Sprintf("{namespace: shop, configMapGenerator: [{name: c%d, literals: [K=v]}]}", i)
		entries = append(entries, fmt.Sprint("../", i))
	}
	files["all/kustomization.yaml"] = "resources: [" + strings.Join(entries, ", ") + "]"
	return files
}

func TestEachWayInWhichAppsBearOnEachOther(t *testing.T) {
	const (
		account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: x}}\n"
		pod     = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: x, volumes: [{configMap: {name: x}}]}}\n"
		binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, subjects: [{kind: ServiceAccount, name: x, %s}]}\n"
	)
	pool := newTestPool(t)
	for name, both := range map[string][2]string{
		"a generated name":         {"configMapGenerator: [{name: x}]", "\n" + pod},
		"a duplicate":              {"\n" + account, "\n" + account},
		"a duplicate until hashed": {"configMapGenerator: [{name: x, literals: [K=1]}]", "configMapGenerator: [{name: x, literals: [K=2]}]"},
		"a second candidate":       {"namespace: default\n" + account, "namePrefix: b-\n" + account + "---\n" + strings.Replace(pod, "name: p", "name: q", 1)},
		"an ambiguous one":         {"namespace: default\n" + account, "patches: [{target: {kind: ServiceAccount}, path: rename.yaml}]\n" + account + "---\n" + pod},
		"a subject's namespace":    {"namespace: one\n" + account, "\n" + fmt.Sprintf(binding, "")},
		"a RoleBinding's subject":  {"namespace: one, namePrefix: a-\n" + account, "namespace: two\n" + strings.Replace(fmt.Sprintf(binding, "namespace: one"), "Cluster", "", 1)},
		"a namespace of origin": {
			"\n{apiVersion: v1, kind: Service, metadata: {name: unrelated, namespace: one}}", "namespace: one, namePrefix: b-\n" + account + "---\n" + fmt.Sprintf(binding, "namespace: one"),
		},
		"a local object": {"namePrefix: a-\n" + strings.Replace(account, "}}", ", annotations: {config.kubernetes.io/local-config: 'true'}}}", 1), "\n" + pod},
		"one made local by a patch": {"namePrefix: a-, commonAnnotations: {a: b}, patches: [{target: {name: x}, patch: '- {op: add, path: /metadata/annotations/config.kubernetes.io~1local-config, value: \"true\"}'}]\n" +
			strings.Replace(account, "}}", ", annotations: {a: b}}}", 1), "\n" + pod},
		"one made local by a null": {"namePrefix: a-\n" + strings.Replace(account, "}}", ", annotations: {config.kubernetes.io/local-config: null}}}", 1), "\n" + pod},
		"one kept by a variable": {
			"vars: [{name: V, objref: {apiVersion: v1, kind: ConfigMap, name: v}, fieldref: {fieldpath: data.k}}]\n{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {k: 'false'}}",
			"\n" + strings.Replace(account, "}}", ", annotations: {config.kubernetes.io/local-config: $(V)}}}", 1),
		},
		"a variable":          {"vars: [{name: V, objref: {apiVersion: v1, kind: ServiceAccount, name: x}}]\n" + account, "\n" + strings.Replace(pod, "spec: {", "spec: {containers: [{args: [$(V)]}], ", 1)},
		"another's reference": {"configurations: [../references.yaml]", "configMapGenerator: [{name: x}]\n{apiVersion: a/v1, kind: Gadget, metadata: {name: g}, uses: x}"},
	} {
		t.Run(name, func(t *testing.T) {
			files := apps(both[0], both[1])
			files["b/rename.yaml"] = "- {op: replace, path: /metadata/name, value: other}"
			files["references.yaml"] = "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: Gadget, path: uses}]}]"
			wantAsWhole(t, pool, files, "all", Inputs{})
		})
	}
}

func TestListThatIsUsedTwice(t *testing.T) {
	files := apps("configMapGenerator: [{name: a}]", "configMapGenerator: [{name: b}]")
	// A replacement of names keeps this one from being taken apart, and the patch joins it with a piece of the list.
	files["again/kustomization.yaml"] = "{namespace: again, resources: [../all], replacements: [{source: {name: c1}, targets: [{select: {name: none}}]}]}"
	files["top/kustomization.yaml"] = "{resources: [../all, ../again], patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: c1, namespace: again}, immutable: true}'}]}"
	if result := wantAsWhole(t, newTestPool(t), files, "top", Inputs{}); len(result.Objects) != 20 {
		t.Errorf("it gives %d objects and %v", len(result.Objects), result.Err)
	}
}

func rebuilt(before, after Inputs) (count int) {
	for key, built := range after.kept {
		if before.kept[key] != built {
			count++
		}
	}
	return count
}

func TestOnlyThePiecesThatChangedAreBuiltAgain(t *testing.T) {
	listed, plain := apps("configMapGenerator: [{name: a}]", "configMapGenerator: [{name: b}]"), treetest.Files{}
	listed["all/kustomization.yaml"] += "\nnamespace: prod\nlabels: [{pairs: {a: b}}]\nimages: [{name: web, newTag: '1'}]\n" +
		"patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /immutable, value: true}'}]"
	for i := range 400 {
		plain[fmt.Sprintf("all/%d/%d.yaml", i%2, i)] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}", i)
	}
	plain["all/built/kustomization.yaml"], plain["all/.hidden/x.yaml"], plain["all/link"], plain["linked/notes.txt"] = "secretGenerator: [{name: s}]", "{", "-> ../linked", ""
	pool := newTestPool(t)
	for _, c := range []struct {
		files   treetest.Files
		commits []treetest.Files
	}{
		{listed, []treetest.Files{
			{"3/kustomization.yaml": "resources: [missing.yaml]"},
			{"3/kustomization.yaml": "secretGenerator: [{name: c3}]"},
			{"new/kustomization.yaml": "secretGenerator: [{name: new}]", "all/kustomization.yaml": strings.Replace(listed["all/kustomization.yaml"], "[", "[../new, ", 1)},
		}},
		{plain, []treetest.Files{{"all/1/7.yaml": "{"}, {"all/1/7.yaml": ""}, {"all/new.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: new}}"}}},
	} {
		first := wantAsWhole(t, pool, c.files, "all", Inputs{})
		if first.Err != nil {
			t.Fatal(first.Err)
		}
		before := first.Inputs
		for _, commit := range c.commits {
			if !before.IsUnchanged(treetest.New(c.files)) {
				t.Error("the same files count as changed")
			}
			if maps.Copy(c.files, commit); before.IsUnchanged(treetest.New(c.files)) {
				t.Errorf("%v counts as no change", commit)
			}
			after := wantAsWhole(t, pool, c.files, "all", before).Inputs
			if count := rebuilt(before, after); count != 1 || len(after.kept) < directoryThreshold {
				t.Errorf("%v built %d of %d pieces", commit, count, len(after.kept))
			}
			before = after
		}
	}
}

func TestTenantsOfOneBaseStayApart(t *testing.T) {
	files := treetest.Files{"all/kustomization.yaml": "resources:\n", "base/kustomization.yaml": "{resources: [all.yaml], configMapGenerator: [{name: x}]}",
		"base/all.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: x}}\n---\n" +
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: x}, subjects: [{kind: ServiceAccount, name: x}]}"}
	for i := range directoryThreshold {
		files[fmt.Sprint(i, "/kustomization.yaml")] = fmt.Sprintf("{namespace: n%d, resources: [../base]}", i)
		files["all/kustomization.yaml"] += fmt.Sprintf("- ../%d\n", i)
	}
	if result := wantAsWhole(t, newTestPool(t), files, "all", Inputs{}); result.Err != nil || len(result.Inputs.kept) != directoryThreshold {
		t.Errorf("it took %d builds, and gave %v", len(result.Inputs.kept), result.Err)
	}
}

type unlistable struct{ filetree.Tree }

func (u unlistable) List(dir string) ([]filetree.Entry, error) {
	if dir == "all/closed" {
		return nil, os.ErrPermission
	}
	return u.Tree.List(dir)
}

func TestPiecesKeepTheLimitsAndTheFaultsOfTheWhole(t *testing.T) {
	files := treetest.Files{"all/closed/notes.txt": ""}
	for i := range 40 {
		files[fmt.Sprintf("all/%d.yaml", i)] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {k: %s}}", i, strings.Repeat("x", 900<<10))
	}
	tree := treetest.New(files)
	for says, c := range map[string]struct {
		tree    filetree.Tree
		objects int
		memory  int64
	}{"limits.objects": {tree, 39, 1 << 30}, "limits.renderMemory": {tree, 40, 100 << 20}, "permission denied": {unlistable{tree}, 40, 1 << 30}} {
		pool := newTestPool(t)
		pool.limits.Objects, pool.limits.Memory = c.objects, c.memory
		if err := pool.Render(t.Context(), c.tree, Request{Dir: "all"}, Inputs{}).Err; err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestWhatShowsOnlyInTheMiddleOfABuild(t *testing.T) {
	const (
		account  = "\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: x}}"
		settings = "\n{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}"
		dropX    = "{target: {name: x}, " + drop + "}"
		erase    = "{target: {kind: ServiceAccount}, patch: '{kind: Any, metadata: {name: any, %s}}'}"
	)
	marked := func(marks string) string { return strings.Replace(account, "}}", ", "+marks+"}}", 1) }
	pool := newTestPool(t)
	for name, c := range map[string]struct{ a, b, list string }{
		"a name in erased annotations": {"namePrefix: a-" + account, settings, "patches: [" + dropX + ", " + fmt.Sprintf(erase, "annotations: {$patch: replace, a: b}") + "]"},
		"a name in erased metadata":    {"namePrefix: a-" + account, settings, "patches: [" + dropX + ", " + fmt.Sprintf(erase, "$patch: replace") + "]"},
		"a chart's duplicate":          {marked("annotations: {" + konfig.HelmGeneratedAnnotation + ": 'true'}"), account, "namespace: shop"},
		"a duplicate of another kind": {
			"patches: [{target: {name: x}, patch: '- {op: replace, path: /kind, value: ServiceAccount}'}]" + strings.Replace(account, "ServiceAccount", "Namespace", 1), account, "namePrefix: p-",
		},
		"a duplicate renamed by an odd path": {marked("labels: {twin: a}"), account, "patches: [{target: {labelSelector: twin}, patch: '- {op: replace, path: ./metadata/name, value: z}'}]"},
		"a reference that is rewritten twice": {
			"secretGenerator: [{name: a-x}], patches: [{target: {name: x}, patch: '- {op: replace, path: /metadata/name, value: a-x}'}]" + settings +
				"\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{resourceNames: [x]}]}",
			"patches: [{target: {name: x}, patch: '- {op: replace, path: /metadata/name, value: b-x}'}]" + settings, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := apps(c.a, c.b)
			files["all/kustomization.yaml"] += "\n" + c.list
			wantAsWhole(t, pool, files, "all", Inputs{})
		})
	}
}
