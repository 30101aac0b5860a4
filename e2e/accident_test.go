package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// These tests are of revisions that may be accidents. Each also shows the ordinary removal that needs no approval.

const globSync = "syncs: [{path: 'apps/*/prod', namespace: $NS}]\n"

func TestEmptiedManifestIsHeldUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	emptyContents := map[string]string{
		"zero": "", "blank": " \r\n\t\n", "bom": "\uFEFF", "utf16": "\xff\xfe\n\x00", "separators": "---\n---\n", "comment": "# Copyright\n", "braces": "{}\n",
		"list": "apiVersion: v1\nitems: []\nkind: List\nmetadata:\n  resourceVersion: \"\"\n",
	}
	initial, emptied, held := files{"app/always-empty.yaml": ""}, files{}, heldObjects{}
	for name, content := range emptyContents {
		initial["app/"+name+".yaml"], emptied["app/"+name+".yaml"] = configMap(name, ""), strings.ReplaceAll(content, "\t", "")
		held["ConfigMap/"+name] = []inventory.HoldReason{inventory.InputEmptied}
	}
	w := newDeployedEnv(t, plain, oneSync, merged(initial, numbered("app", "c", 12), files{"app/two.yaml": documents(secret("first", ""), secret("second", ""))}))
	w.Push(files{"app/c-0.yaml": gone, "app/two.yaml": secret("first", ""), "app/new-and-empty.yaml": ""})
	w.WaitForDeletion("configmap/c-0", "secret/second")
	w.ExpectNeverHeld()

	w.Push(merged(emptied, files{"app/c-1.yaml": gone}))
	w.WaitForDeletion("configmap/c-1")
	w.ExpectDurableHolds(held, "app/zero.yaml")
	uid := w.GetUID("configmap/zero")
	w.Push(merged(removed(emptied), files{"app/zero.yaml": initial["app/zero.yaml"]}))
	w.WaitForDeletion("configmap/blank", "configmap/list")
	w.ExpectAllSynced()
	w.ExpectField("configmap/zero", "metadata.uid", uid)
}

func TestEmptiedManifestIsHeldAcrossRenames(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 2))
	w.Push(files{"app/c-0.yaml": gone, "app/c-0.yml": ""})
	w.WaitForHolds(holdEach("c", 1, inventory.InputEmptied), "app/c-0.yml")
	w.Push(files{"app/c-0.yml": gone, "app/sub/c-0.yaml": ""})
	w.WaitForHolds(holdEach("c", 1, inventory.InputEmptied), "app/sub/c-0.yaml")
}

func TestGeneratorInputsMayBecomeEmpty(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(numbered("app", "c", 1), files{
		"app/kustomization.yaml": "resources: [c-0.yaml]\nconfigMapGenerator: [{name: site, files: [flags.json, site.css]}]", "app/flags.json": `{"a": true}`, "app/site.css": "a {}",
	}))
	w.Push(files{"app/flags.json": "{}"})
	w.Push(files{"app/site.css": "#header {color: red}", "app/kustomization.yaml": "configMapGenerator: [{name: site, files: [flags.json, site.css]}]"})
	w.WaitForMetric(1, "trueup_managed_objects")
	w.ExpectNeverHeld()
}

func TestEmptiedInputOfAnOverlayIsHeld(t *testing.T) {
	t.Parallel()
	initial := merged(numbered("base", "c", 2), files{
		"base/kustomization.yaml":                      "resources: [c-0.yaml, c-1.yaml, db.yaml]",
		"base/db.yaml":                                 secret("db", ""),
		"apps/shop/prod/kustomization.yaml":            "resources: [../../../base]\nhelmCharts: [{name: chart, releaseName: r, valuesFile: values.yaml}]",
		"apps/shop/prod/values.yaml":                   "enabled: true",
		"apps/shop/prod/charts/chart/Chart.yaml":       "{apiVersion: v2, name: chart, version: 1.0.0}",
		"apps/shop/prod/charts/chart/values.yaml":      "# There are no defaults.\n",
		"apps/shop/prod/charts/chart/templates/a.yaml": "{{ if .Values.enabled }}\n" + configMap("optional", "") + "{{ end }}\n",
		"apps/shop/prod/charts/chart/templates/b.yaml": configMap("templated", ""),
	})
	w := newDeployedEnv(t, plain, globSync, initial)
	for file, object := range map[string]string{
		"base/db.yaml": "Secret/db", "apps/shop/prod/values.yaml": "ConfigMap/optional", "apps/shop/prod/charts/chart/templates/b.yaml": "ConfigMap/templated",
	} {
		w.Stop()
		w.Push(files{file: ""})
		w.Start()
		w.WaitForHolds(heldObjects{object: {inventory.InputEmptied}}, file)
		w.Push(files{file: initial[file]})
		w.ExpectAllSynced()
	}
	w.ExpectNoDeletion()
	w.Push(files{"apps/shop/prod/values.yaml": "enabled: false", "base/kustomization.yaml": "resources: [c-0.yaml, db.yaml]"})
	w.WaitForDeletion("configmap/optional", "configmap/c-1")
}

func TestEmptiedFileInAPartitionedBuildIsHeld(t *testing.T) {
	t.Parallel()
	initial, list := files{}, "resources:\n"
	for i := range 10 {
		dir := fmt.Sprint("parts/p", i)
		initial[dir+"/kustomization.yaml"], initial[dir+"/c.yaml"] = "resources: [c.yaml]", configMap(fmt.Sprint("c-", i), "")
		list += "- ../" + dir + "\n"
	}
	w := newDeployedEnv(t, plain, oneSync, merged(initial, files{"app/kustomization.yaml": list}))
	w.Push(files{"parts/p0/c.yaml": ""})
	w.Push(files{"parts/p1/c.yaml": configMap("c-1", "k: new")})
	w.ExpectDurableHolds(holdEach("c", 1, inventory.InputEmptied), "parts/p0/c.yaml")
}

func TestFileThatArrivesEmptyInAnotherSyncIsHeld(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 3), numbered("b", "b", 1)))
	w.Push(files{"a/a-0.yaml": gone, "b/a-0.yaml": "", "a/a-1.yaml": gone})
	w.WaitForDeletion("configmap/a-1")
	w.ExpectDurableHolds(holdEach("a", 1, inventory.InputEmptied), "b/a-0.yaml")
}

func TestUnreadableDirectoryUnderAGlobIsNotRemoved(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, globSync, merged(
		numbered("apps/db/prod", "db", 1), numbered("apps/linked/prod", "linked", 1), numbered("apps/outside/prod", "outside", 1),
		numbered("apps/removed/prod", "removed", 1), numbered("apps/web/prod", "web", 1), numbered("apps/web/prod/sub", "sub", 1),
	))
	w.Save(files{"apps/db": gone, "apps/linked": gone, "apps/outside": gone, "apps/web/prod/sub": gone})
	for link, target := range map[string]string{"apps/linked": "nowhere", "apps/outside": "../../outside", "apps/web/prod/sub": "nowhere"} {
		require(t, os.Symlink(target, filepath.Join(w.remote.Work, link)))
	}
	require(t, os.Mkdir(filepath.Join(w.remote.Work, "apps/db"), 0o700))
	w.RunGit("rm", "-r", "--cached", "--quiet", "apps/db")
	w.RunGit("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",apps/db")
	w.Push(nil)
	for range 2 {
		w.WaitForStatus("apps-db-prod", inventory.Failed)
		w.WaitForStatus("apps-outside-prod", inventory.Failed)
		w.WaitForStatus("apps-linked-prod", inventory.Held)
		w.WaitForStatus("apps-web-prod", inventory.Held)
		w.Restart()
	}
	w.ExpectNoDeletion()
	w.Push(files{"apps/removed": gone, "apps/db": gone})
	w.WaitForDeletion("configmap/removed-0", "configmap/db-0")
}

func TestSourceThatGoesBackInTimeIsHeld(t *testing.T) {
	t.Parallel()
	// Each function makes the source follow the older of two tagged commits.
	for name, c := range map[string]struct {
		source string
		rewind func(w *testEnv, older string)
	}{
		"force-push":  {"", func(w *testEnv, older string) { w.RunGit("push", "--force", "origin", older+":main") }},
		"moved tag":   {"tag: v1.1.0", func(w *testEnv, older string) { w.RunGit("push", "--force", "origin", older+":refs/tags/v1.1.0") }},
		"deleted tag": {"semver: 1.x", func(w *testEnv, _ string) { w.RunGit("push", "origin", ":refs/tags/v1.1.0") }},
		"pinned commit": {"", func(w *testEnv, older string) {
			w.Stop()
			w.WipeCache()
			w.source = "commit: " + older
			w.Launch()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, "syncs: [{path: 'apps/*/prod', namespace: $NS}, {path: infra, namespace: $NS}]")
			w.source = c.source
			w.Push(merged(numbered("apps/old/prod", "old", 20), numbered("infra", "base", 20)))
			older := w.revision
			w.RunGit("tag", "v1.0.0")
			w.Push(files{"README.md": "between"})
			w.Push(merged(numbered("apps/new/prod", "a", 6), numbered("infra", "b", 5)))
			w.RunGit("tag", "v1.1.0")
			w.RunGit("push", "--tags")
			w.Start()

			c.rewind(w, older)
			w.revision = older
			held := holdEach("a", 6, inventory.SourceRewound)
			for object, reasons := range holdEach("b", 5, inventory.SourceRewound) {
				held[object] = reasons
			}
			w.ExpectDurableHolds(held)
			w.ExpectNoDeletion()
			w.Approve("infra")
			w.WaitForDeletion(refs("b", 5)...)
		})
	}
}

func TestRewindIsHeldAfterAFailedRender(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(merged(numbered("app", "base", 20), files{"app/broken.yaml": "{"}))
	older := w.revision
	w.Deploy(merged(numbered("app", "c", 11), files{"app/broken.yaml": gone}))
	w.RunGit("reset", "--hard", older)
	w.RunGit("push", "--force")
	w.revision = older
	w.WaitForRevision()
	w.Restart()
	w.Push(files{"app/broken.yaml": gone})
	w.ExpectDurableHolds(holdEach("c", 11, inventory.SourceRewound))
}

func TestForcePushFromAStaleCloneIsHeld(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "base", 20))
	older := w.revision
	w.Push(numbered("app", "c", 6))
	w.Push(numbered("app", "c", 11))
	w.Restart()
	w.RunGit("reset", "--hard", older)
	// The new commit must be later than the one that it overwrites.
	w.RunGit("-c", "alias.late=!GIT_COMMITTER_DATE='2099-01-01T00:00:00Z' git commit", "late", "--allow-empty", "--message", "Stale")
	w.RunGit("push", "--force")
	w.WaitForHolds(holdEach("c", 11, inventory.SourceRewound))
}

func TestSubmoduleThatGoesBackInTimeIsHeld(t *testing.T) {
	t.Parallel()
	w, module := newTestEnv(t, plain, oneSync), newTestEnv(t, plain, "")
	w.source = "submodules: true"
	module.Push(numbered(".", "base", 20))
	older := module.revision
	module.Push(numbered(".", "c", 11))
	pinModule := func(commit string) {
		w.RunGit("update-index", "--add", "--cacheinfo", "160000,"+commit+",app/module")
		w.Push(files{".gitmodules": fmt.Sprintf("[submodule \"m\"]\npath = app/module\nurl = %s\n", module.remote.URL)})
	}
	require(t, os.MkdirAll(filepath.Join(w.remote.Work, "app/module"), 0o700))
	pinModule(module.revision)
	w.Start()
	pinModule(older)
	w.WaitForHolds(holdEach("c", 11, inventory.SourceRewound))
}

func TestSmallRollbackAndLargeRevertNeedNoApproval(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "base", 30))
	older := w.revision
	w.Push(numbered("app", "small", 10))
	w.RunGit("reset", "--hard", older)
	w.RunGit("push", "--force")
	w.WaitForDeletion(refs("small", 10)...)

	w.Push(numbered("app", "large", 11))
	w.Push(removed(numbered("app", "large", 11)))
	w.WaitForDeletion(refs("large", 11)...)
	w.ExpectNeverHeld()
}

// addSource gives w a second source, other, that only a request makes the agent poll.
func addSource(w *testEnv) (other *testEnv) {
	w.t.Helper()
	other = newTestEnv(w.t, plain, "")
	w.config = "syncs: [{source: main, path: app, namespace: $NS}, {source: other, path: more, namespace: $NS}]"
	w.otherSource = fmt.Sprintf("{name: other, url: %q, interval: 1h}", other.remote.URL)
	other.Push(numbered("more", "m", 1))
	return other
}

func TestMoveBetweenSourcesKeepsTheUID(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	other := addSource(w)
	w.Deploy(numbered("app", "c", 4))
	uid := w.GetUID("configmap/c-0")
	other.Push(numbered("more", "c", 1))
	w.Push(files{"app/c-0.yaml": gone, "app/c-1.yaml": gone})
	w.WaitForDeletion("configmap/c-1")
	w.WaitForField("configmap/c-0", `metadata.labels["trueup.dev/sync"]`, "more")
	w.ExpectField("configmap/c-0", "metadata.uid", uid)
	w.ExpectNeverHeld()

	w.Stop()
	w.Push(files{"app/c-2.yaml": gone})
	if out, code := w.RunOnce(); code != 0 || w.Get("configmap/c-2") != nil {
		t.Errorf("a single run exited with %d, and did not prune: %s", code, out)
	}
}

func TestRemovalIsHeldWhileAnotherSourceCannotBePolled(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	other := addSource(w)
	w.Deploy(numbered("app", "c", 3))
	uid := w.GetUID("configmap/c-0")
	other.remote.Intercept(gitDown)
	other.Push(numbered("more", "c", 1))
	w.Push(removed(numbered("app", "c", 2)))
	w.WaitForHolds(holdEach("c", 2, inventory.SourceUnavailable), "other")
	other.remote.Intercept(nil)
	w.WaitForDeletion("configmap/c-1")
	w.ExpectAllSynced()
	w.ExpectField("configmap/c-0", "metadata.uid", uid)
}

func TestHalfDoneMoveIsHeld(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 3), numbered("b", "b", 1), files{"a/db.yaml": newStatefulSet("db", "", "")}))
	w.Push(files{"a/db.yaml": gone, "b/db.yaml": newStatefulSet("renamed", "namespace: $NS-missing", "")})
	held := heldObjects{"StatefulSet/db": {inventory.ChangeUnapplied}}
	w.WaitForHolds(held, "$NS-missing/renamed")
	w.Push(files{"b/db.yaml": newStatefulSet("renamed-again", "namespace: $NS-missing", "")})
	w.Restart()
	w.WaitForHolds(held, "$NS-missing/renamed-again")

	// This commit does not change the failing sync.
	w.Push(files{"a/a-0.yaml": gone})
	w.WaitForDeletion("configmap/a-0")
	w.ExpectObjects("statefulset/db")
	w.Create(namespace("$NS-missing"))
	w.WaitForDeletion("statefulset/db")

	// The copy fails in one commit, and the original goes in the next.
	w.Push(files{"b/a-1.yaml": manifest("v1", "ConfigMap", "a-1", "namespace: $NS-typo", "")})
	w.Push(files{"a/a-1.yaml": gone})
	w.WaitForHolds(heldObjects{"ConfigMap/a-1": {inventory.ChangeUnapplied}}, "$NS-typo/a-1")
}

func TestHalfDoneMoveIsHeldAfterAFailedRender(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 2), numbered("b", "b", 1)))
	w.Push(files{"a/a-0.yaml": gone, "a/broken.yaml": "{", "b/moved.yaml": manifest("v1", "Secret", "moved", "namespace: $NS-missing", "")})
	w.Restart()
	w.Push(files{"a/broken.yaml": gone})
	w.WaitForHolds(holdEach("a", 1, inventory.ChangeUnapplied), "moved")
}

func TestMoveIntoANamespaceOfTheSameCommitNeedsNoApproval(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 6), numbered("b", "b", 1)))
	for i := range 5 {
		name := fmt.Sprint("a-", i)
		w.Push(files{"a/" + name + ".yaml": namespace("$NS-" + name), "b/" + name + ".yaml": manifest("v1", "ConfigMap", name, "namespace: $NS-"+name, "")})
		w.WaitForDeletion("configmap/" + name)
		w.ExpectObjects("configmap/$NS-" + name + "/" + name)
	}
	w.ExpectNeverHeld()
}

func TestOrphansAreListedAndHeldWhenPruningIsTurnedOn(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"prune: false", "mode: observe"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 5))
			w.Reload("syncs: [{path: app, namespace: $NS, " + setting + "}]")
			w.Push(removed(numbered("app", "c", 3)))
			w.Push(files{"app/c-2.yaml": configMap("c-2", "k: v")})
			var status struct{ Syncs []struct{ Orphaned []string } }
			require(t, json.Unmarshal([]byte(w.ExpectCommandOutput(0, "status -o json")), &status))
			if expected := []string{"ConfigMap " + w.ns + "/c-0", "ConfigMap " + w.ns + "/c-1"}; !slices.Equal(status.Syncs[0].Orphaned, expected) {
				t.Errorf("status lists %q, expected %q", status.Syncs[0].Orphaned, expected)
			}
			w.ExpectCommandOutput(0, "status", "$NS/c-0", "$NS/c-1")
			w.Delete("configmap/c-1")

			w.Reload(oneSync)
			w.ExpectDurableHolds(holdEach("c", 1, inventory.PruneWasDisabled))
			w.Push(files{"app/c-2.yaml": gone})
			w.WaitForDeletion("configmap/c-2")
			w.Approve("app")
			w.WaitForDeletion("configmap/c-0")
		})
	}
}

// RenameStoredObject makes it look as if the stopped agent had rendered the ConfigMap name as oldName.
func (w *testEnv) RenameStoredObject(name, oldName string, edit func(*inventory.Render)) {
	w.t.Helper()
	w.Delete("configmap/" + name)
	w.RunKubectlWithInput(manifest("v1", "ConfigMap", oldName, "labels: {trueup.dev/agent: $NS, trueup.dev/sync: app}", ""), "apply", "--server-side", "--field-manager", "$NS", "-f", "-")
	w.EditInventory("app", func(inv *inventory.Inventory) {
		for id, entry := range inv.Entries {
			if id.Name == name {
				renamed := inventory.Entry{ID: id, File: entry.File, UID: w.Get("configmap/" + oldName).GetUID()}
				renamed.Name = oldName
				delete(inv.Entries, id)
				inv.Entries[renamed.ID] = &renamed
				break
			}
		}
		edit(&inv.Render)
	})
}

func TestUpgradeThatRendersOtherIdentitiesHoldsTheOldObjects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		isOtherBuild bool
		commit       files
	}{
		"same digest of inputs":  {false, nil},
		"other digest of inputs": {true, nil},
		"along with a removal":   {true, files{"app/c-1.yaml": gone}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 3))
			w.Stop()
			w.RenameStoredObject("c-0", "old-0", func(render *inventory.Render) {
				if render.Objects = "other"; c.isOtherBuild {
					render.Inputs = "other"
					w.Patch("earlier", "configmap/$NS.source.main", "data: {renderer: other}")
				}
			})
			if c.commit != nil {
				w.Push(c.commit)
				w.WipeCache()
			}
			w.Start()
			w.ExpectDurableHolds(holdEach("old", 1, inventory.RenderShrank))
			w.ExpectObjects("configmap/c-0", "configmap/old-0")
			w.Push(files{"app/c-1.yaml": gone})
			w.WaitForDeletion("configmap/c-1")
		})
	}
}

func TestHalfDoneMoveIsHeldWhenTheAgentIsKilledInTheMiddle(t *testing.T) {
	t.Parallel()
	for _, unsaved := range []string{"a", "b"} {
		t.Run(unsaved, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, twoSyncs)
			proxy := w.StartProxy()
			w.Deploy(merged(numbered("a", "a", 2), numbered("b", "b", 1)))
			proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".inventory."+unsaved) {
					<-r.Context().Done()
					return
				}
				next.ServeHTTP(rw, r)
			})
			saved := "configmap/$NS.inventory." + map[string]string{"a": "b", "b": "a"}[unsaved]
			before := w.GetField(saved, inventoryText)
			w.PushOnly(files{"a/a-0.yaml": gone, "b/moved.yaml": manifest("v1", "Secret", "moved", "namespace: $NS-missing", "")})
			w.WaitUntil("one inventory to be saved", func() bool { return w.GetField(saved, inventoryText) != before })
			w.agent.Stop(syscall.SIGKILL)
			proxy.Intercept(nil)
			w.Push(files{"README.md": "unrelated"})
			w.Start()
			w.WaitForHolds(holdEach("a", 1, inventory.ChangeUnapplied), "moved")
		})
	}
}
