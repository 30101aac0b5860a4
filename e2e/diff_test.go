package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

type prediction struct {
	Syncs []struct {
		Sync    string
		Errors  []string
		Objects []struct {
			Object object.ID
			Action string
			Git    []struct{ Field, Type string }
			Drift  []struct{ Field, Manager, Action, Rule, Cause, Consequence string }
		}
	}
}

// lines has one for each object, such as "update web: git changed spec.replicas, drift overwrite data.k".
func (p prediction) lines() []string {
	var lines []string
	for _, s := range p.Syncs {
		for _, o := range s.Objects {
			var details []string
			for _, change := range o.Git {
				details = append(details, "git "+change.Type+" "+change.Field)
			}
			for _, d := range o.Drift {
				details = append(details, strings.TrimSpace("drift "+d.Action+" "+d.Field))
			}
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", o.Action, o.Object.Name, strings.Join(details, ", ")), ": "))
		}
		if len(s.Errors) > 0 {
			lines = append(lines, "error")
		}
	}
	return slices.Sorted(slices.Values(lines))
}

// RunDiff runs diff on the work tree, and expects it to write nothing.
func (w *testEnv) RunDiff() (p prediction, code int) {
	w.t.Helper()
	stdout, stderr, code := w.RunTrueupWithStreams("diff", w.remote.Work, "-o", "json")
	if err := json.Unmarshal([]byte(stdout), &p); err != nil {
		w.t.Fatalf("diff exited with %d: %s%s", code, stdout, stderr)
	}
	requests, err := w.cluster.Audit.ListRequests("trueup-cli")
	require(w.t, err)
	for _, r := range requests {
		if r.IsWrite() && slices.Contains(strings.FieldsFunc(r.RequestURI, func(c rune) bool { return strings.ContainsRune("/-.?", c) }), w.ns) {
			w.t.Errorf("diff made %s %s", r.Verb, r.RequestURI)
		}
	}
	return p, code
}

func refOf(id object.ID) string {
	return strings.ToLower(id.Kind) + "/" + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// getObjectContents returns each object that an inventory has, less its bookkeeping.
func (w *testEnv) getObjectContents(ids map[object.ID]bool) map[object.ID]string {
	contents := map[object.ID]string{}
	for id := range ids {
		if u := w.Get(refOf(id)); u != nil && u.GetDeletionTimestamp() == nil {
			u.SetManagedFields(nil)
			u.SetResourceVersion("")
			delete(u.Object, "status")
			contents[id] = string(object.Encode(u.Object))
		}
	}
	return contents
}

// expectDiffApplied commits the work tree, runs the agent, and holds what it did against a prediction.
func (w *testEnv) expectDiffApplied(p prediction) {
	w.t.Helper()
	ids, actions, failing := map[object.ID]bool{}, map[object.ID]string{}, map[string]bool{}
	for _, inv := range w.ListInventories() {
		for id := range inv.Entries {
			ids[id] = true
		}
	}
	for _, s := range p.Syncs {
		failing[s.Sync] = len(s.Errors) > 0
		for _, o := range s.Objects {
			ids[o.Object], actions[o.Object] = true, o.Action
		}
	}
	before := w.getObjectContents(ids)
	w.PushOnly(nil)
	w.Start()
	w.WaitUntilNoMismatch(func() string {
		after, held := w.getObjectContents(ids), map[object.ID]bool{}
		for name, inv := range w.ListInventories() {
			if failing[name] != (inv.Status.State == inventory.Failed) {
				return fmt.Sprintf("%s is %+v, which diff did not say", name, inv.Status)
			}
			for id, entry := range inv.Entries {
				if held[id] = entry.IsDeletionHeld(); !ids[id] && entry.UID != "" {
					return fmt.Sprintf("diff did not mention %s", id)
				}
			}
		}
		for id := range ids {
			want := actionsThatGive(before[id], after[id], held[id])
			if !slices.Contains(want, actions[id]) {
				return fmt.Sprintf("diff said %q of %s, and what happened is one of %q", actions[id], id, want)
			}
		}
		return ""
	})
	for _, s := range p.Syncs {
		for _, o := range s.Objects {
			for _, d := range o.Drift {
				w.WaitForEvent("/"+o.Object.Name+": "+d.Field, d.Cause+"; "+d.Consequence, d.Rule)
			}
		}
	}
}

func actionsThatGive(before, after string, held bool) []string {
	switch {
	case held:
		return []string{"hold"}
	case before == after:
		return []string{"", "keep", "conflict"}
	case before == "":
		return []string{"create"}
	case after == "":
		return []string{"delete"}
	}
	return []string{"update", "adopt", "repair", "release"}
}

func TestDiffPredictsWhatThenHappens(t *testing.T) {
	t.Parallel()
	const strategy = "spec.strategy.type"
	in := func(ns, name string) string { return manifest("v1", "ConfigMap", name, "namespace: "+ns, "") }
	env := func(list string) files {
		return files{"apps/a/web.yaml": deployment("image: 'web:1', env: ["+list+"]", "")}
	}
	c := func(data string) files { return files{"apps/a/c.yaml": configMap("c", data)} }
	for name, test := range map[string]struct {
		start, save files
		edit        func(*testEnv)
		code        int
		want        []string
	}{
		"nothing": {start: c("k: v")},
		"only another spelling": {
			start: files{"apps/a/web.yaml": deployment("image: web, resources: {limits: {cpu: 500m}}", "")},
			save:  files{"apps/a/web.yaml": deployment("image: web, resources: {limits: {cpu: 0.5}}", "")},
		},
		"create, change and delete": {
			start: merged(c("k: v, old: v"), numbered("apps/a", "old", 1)), save: merged(c("k: w, new: v"), removed(numbered("apps/a", "old", 1)), numbered("apps/b", "new", 1)),
			code: 1, want: []string{"create new-0", "delete old-0", "update c: git changed data.k, git added data.new, git removed data.old"},
		},
		"Git and drift together": {
			start: c("k: v, edited: v, tuned: v"), save: c("k: w, edited: v, tuned: w"),
			edit: func(w *testEnv) { w.Patch("kubectl-edit", "configmap/c", "data: {edited: x, tuned: x, extra: x}") },
			code: 1, want: []string{"update c: git changed data.k, drift overwrite data.edited, drift preserve data.extra, drift preserve data.tuned"},
		},
		"Git changes what was edited": {
			start: files{"apps/a/web.yaml": deployment("image: 'web:1'", "")}, save: files{"apps/a/web.yaml": deployment("image: 'web:2'", "")},
			code: 1, want: []string{"update web: git changed " + image + ", drift overwrite " + image},
			edit: func(w *testEnv) { w.RunKubectl("set", "image", "deploy/web", "app=web:hot") },
		},
		"drift that stays": {
			start: c("tuned: v"), edit: func(w *testEnv) { w.Patch("kubectl-edit", "configmap/c", "data: {tuned: x}") },
			want: []string{"keep c: drift preserve data.tuned"},
		},
		"repairs": {
			start: merged(c("k: v"), numbered("apps/a", "n", 1)),
			edit: func(w *testEnv) {
				w.Patch("kubectl-edit", "configmap/c", "data: {k: null}")
				w.Delete("configmap/n-0")
			},
			code: 1, want: []string{"create n-0: drift overwrite", "repair c: drift overwrite data.k"},
		},
		"adoption, and a conflict that holds a deletion": {
			start: c("k: v"), save: files{"apps/a/c.yaml": documents(configMap("same", "k: v"), secret("other", "k: git"))},
			edit: func(w *testEnv) {
				w.Create(configMap("same", "k: v"))
				w.Create(secret("other", "k: live"))
			},
			code: 1, want: []string{"adopt same", "conflict other: drift fail data.k", "hold c"},
		},
		"a new namespace and a new kind, used by another sync": {
			start: c(""), save: files{
				"apps/b/all.yaml": documents(namespace("$NS-new"), crd("Planet", "Cluster", "v1"), in("$NS-new", "near")),
				"apps/a/far.yaml": documents(in("$NS-new", "far"), manifest("$NS.example.com/v1", "Planet", "mars", "", "spec: {size: 1}")),
			},
			code: 1, want: []string{"create far", "create mars", "create near", "create planets.$NS.example.com", "create $NS-new"},
		},
		"a namespace that nothing brings": {start: c(""), save: files{"apps/a/far.yaml": in("$NS-none", "far")}, code: 2, want: []string{"error"}},
		"a field that the schema gains": {
			start: files{"apps/a/g.yaml": documents(gadgetCRD, gadget("g", "size: 1"))},
			save:  files{"apps/a/g.yaml": documents(strings.Replace(gadgetCRD, "colour:", "weight:", 1), gadget("g", "size: 1, weight: heavy"))},
			code:  1, want: []string{"update g: git added spec.weight", "update gadgets.$NS.example.com: git changed spec.versions"},
		},
		"a move": {
			start: merged(c("k: v"), numbered("apps/a", "n", 1)), save: files{"apps/a/c.yaml": gone, "apps/b/c.yaml": configMap("c", "k: v")},
			code: 1, want: []string{"update c"},
		},
		"an app with its namespace": {
			start: merged(c(""), files{"apps/b/all.yaml": documents(namespace("$NS-b"), in("$NS-b", "inside"))}), save: files{"apps/b": gone},
			code: 1, want: []string{"delete inside", "delete $NS-b"},
		},
		"a claim, and a mark to keep": {
			start: merged(c(""), files{"apps/a/data.yaml": documents(claim("data", ""), manifest("v1", "ConfigMap", "kept", "annotations: {trueup.dev/prune: 'false'}", ""))}),
			save:  files{"apps/a/data.yaml": gone}, code: 1, want: []string{"hold data", "release kept"},
		},
		"list items": {
			start: env("{name: A, value: a}, {name: B, value: b}, {name: C, value: c}"), save: env("{name: C, value: c}, {name: A, value: a}, {name: D, value: d}"),
			code: 1, want: []string{"update web: git reordered " + app + ".env, git removed " + app + ".env[name=B], git added " + app + ".env[name=D]"},
		},
		"a default that has to go": {
			start: files{"apps/a/web.yaml": deployment("image: web", "")}, save: files{"apps/a/web.yaml": deployment("image: web", "strategy: {type: Recreate}")},
			code: 1, want: []string{"update web: git removed spec.strategy.rollingUpdate, git changed " + strategy},
		},
		"an immutable field": {
			start: env(""), save: files{"apps/a/web.yaml": strings.ReplaceAll(deployment("image: web", ""), "app: web", "app: other")}, code: 2, want: []string{"error"},
		},
		"a file that does not parse": {start: c("k: v"), save: files{"apps/a/c.yaml": "{"}, code: 2, want: []string{"error"}},
		"a file that Git ignores":    {start: merged(c(""), files{".gitignore": "*.local.yaml\n"}), save: files{"apps/a/mine.local.yaml": configMap("mine", "")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]\nrules: [{fields: [data.tuned], onUpdate: preserve}]", test.start)
			w.Stop()
			if test.edit != nil {
				test.edit(w)
			}
			w.Save(test.save)
			p, code := w.RunDiff()
			if got, want := strings.Join(p.lines(), "\n"), w.expand(strings.Join(test.want, "\n")); got != want || code != test.code {
				t.Fatalf("diff exits with %d and says\n%s\nwant %d and\n%s\n%+v", code, got, test.code, want, p)
			}
			w.expectDiffApplied(p)
		})
	}
}

func TestDiffShowsNoSecretAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	const hostile = `"one\n` + "```" + `\n# Title @team <img src=x>\n\e[31mred"`
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), files{"app/s.yaml": secret("s", "a: CANARY1, b: CANARY2"), "app/c.yaml": configMap("c", `k: "one\ntwo\n"`)}))
	w.Stop()
	w.Patch("kubectl-edit", "secret/s", "stringData: {b: CANARY3, extra: CANARY4}")
	w.RunKubectl("set", "env", "deploy/web", "PASSWORD=CANARY5")
	w.Save(files{"app/s.yaml": secret("s", "a: CANARY6, b: CANARY2, c: CANARY7"), "app/c.yaml": configMap("c", "k: "+hostile)})

	all := ""
	for _, format := range []string{"", "-o json", "-o yaml", "-o markdown"} {
		all += w.ExpectCommandOutput(1, "diff "+w.remote.Work+" "+format, "data.a", "data.b", "data.c", "data.extra", "PASSWORD", "kubectl-edit")
	}
	all += w.ExpectCommandOutput(0, "explain secret/s -n $NS -o json --dir "+w.remote.Work, "data.extra") + w.ExpectCommandOutput(0, "render "+filepath.Join(w.remote.Work, "app"), "masked")
	all += w.ExpectCommandOutput(1, "capture secret/s -n $NS", "data.extra is left out")
	if strings.Contains(all, "CANARY") || strings.Contains(all, "Q0FOQVJZ") || strings.Contains(all, "\x1b") {
		t.Errorf("a secret or an escape is in:\n%s", all)
	}
	markdown := w.ExpectCommandOutput(1, "diff -o markdown "+w.remote.Work, "- two\n", "+ # Title @team")
	if parts := strings.Split(markdown, "````"); len(parts) != 3 || strings.Contains(parts[0]+parts[2], "Title") {
		t.Errorf("text can leave its block:\n%s", markdown)
	}
}

func TestDiffOfASourceAndBeforeTheFirstRun(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(web("1"))
	w.ExpectCommandOutput(2, "diff", "found no agent")
	w.ExpectCommandOutput(2, "diff --nonsense", "unknown flag")
	w.ExpectCommandOutput(1, "diff --config "+w.buildRunArgs()[2], "its first run", "+ create Deployment.apps $NS/web")
	if state := w.List("configmap", "trueup.dev/state-of"); len(state) > 0 || w.Get("secret/$NS.key") != nil {
		t.Errorf("diff left state behind: %v", state)
	}

	w.Start()
	w.ExpectCommandOutput(0, "diff", "nothing to change")
	w.Save(web("2"))
	for _, args := range [][]string{{"commit", "-qam", "Try"}, {"push", "-q", "origin", "HEAD:feature"}} {
		_, err := w.remote.RunGit(args...)
		require(t, err)
	}
	w.ExpectCommandOutput(1, "diff --branch feature", `"web:1" -> "web:2"`)
}

func TestCheckNeedsNoCluster(t *testing.T) {
	t.Parallel()
	const config = "sources: [{url: 'https://git.example.com/a.git'}]\nsyncs: [{path: 'apps/*'}]\n"
	good := files{"trueup.yaml": config, "apps/a/web.yaml": deployment("image: web", "")}
	hook := func(annotations string) files {
		return files{"apps/a/hook.yaml": manifest("v1", "ConfigMap", "hook", "annotations: {"+annotations+"}", "")}
	}
	for _, test := range []struct {
		changes files
		code    int
		want    string
	}{
		{nil, 0, "Checked 1 sync with 1 object: 0 errors, 0 warnings."},
		{files{"trueup.yaml": config + "rulse: []"}, 1, `trueup.yaml:3: rulse: unknown key; the nearest valid one is "rules"`},
		{files{"trueup.yaml": strings.Replace(config, "apps/*", "aps", 1)}, 1, "there is no directory aps at the work tree"},
		{files{"apps/a/c.yaml": "kind: ConfigMap"}, 1, "apps/a/c.yaml:1"},
		{files{"apps/a/kustomization.yaml": "resources: [none.yaml]"}, 1, "none.yaml"},
		{files{"apps/b/web.yaml": deployment("image: other", "")}, 1, "the sync apps-a declares it differently in apps/a/web.yaml"},
		{files{"trueup.yaml": config + "namespaces: [shop]"}, 1, "add default to namespaces"},
		{files{"trueup.yaml": config + "rules: [{kinds: [Deployment], onAdded: ignore}, {kinds: [Deploymnet], onUpdate: ignore}]"}, 0, "warning: rule 2 matches no object"},
		{files{"trueup.yaml": config + "rules: [{fields: [spec.template.spec.image], onUpdate: ignore}]"}, 0, "warning: rule 1 matches no field"},
		{files{"trueup.yaml": config + "rules: [{fields: ['spec.template.spec.containers[name=app].image'], onUpdate: ignore}]"}, 0, "0 warnings"},
		{hook("helm.sh/hook: 'pre-delete,test'"), 1, "it is a hook (helm.sh/hook: pre-delete,test)"},
		{hook("argocd.argoproj.io/hook: PreSync"), 1, "annotate it trueup.dev/hook: apply"},
		{hook("argocd.argoproj.io/hook: PreSync, trueup.dev/hook: apply"), 0, "2 objects"},
		{hook("helm.sh/hook: post-install, trueup.dev/hook: skip"), 0, "1 object"},
		{hook("helm.sh/hook: test, trueup.dev/hook: apply"), 0, "1 object"},
		{hook("helm.sh/hook: test"), 0, "1 object"},
		{hook("argocd.argoproj.io/hook: Skip"), 0, "1 object"},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, merged(good, test.changes))
		w := &testEnv{t: t, ns: "none", name: "none", binary: binary, kubeconfig: filepath.Join(dir, "none"), timeout: defaultTimeout}
		if out, code := w.RunTrueup("check", "--config", filepath.Join(dir, "trueup.yaml"), dir); code != test.code || !strings.Contains(out, test.want) {
			t.Errorf("with %q, check exits with %d, want %d and %q:\n%s", slices.Collect(maps.Values(test.changes)), code, test.code, test.want, out)
		}
	}
}

func TestOfflineScopesAreTheServers(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	for _, namespaced := range []bool{true, false} {
		for line := range strings.SplitSeq(strings.TrimSpace(w.RunKubectl("api-resources", "--no-headers", "--verbs=delete", fmt.Sprint("--namespaced=", namespaced))), "\n") {
			words := strings.Fields(line)
			group, _, _ := strings.Cut(strings.TrimPrefix(words[len(words)-3], "v1"), "/")
			if id := (object.ID{Group: group, Kind: words[len(words)-1]}); !id.IsCustomResource() && id.IsClusterScoped() == namespaced {
				t.Errorf("%s has the wrong scope", id.GroupKind())
			}
		}
	}
}
