package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/inventory"
)

const inventoryText = `data["inventory.json"]`

// bulk returns ConfigMaps with names that do not compress, a hundred to a file.
func bulk(tb testing.TB, count, nameLength int) (all files, names []string) {
	tb.Helper()
	all, random := files{}, seeded(tb, 0)
	for i := range count {
		name := fmt.Sprintf("c%d-", i)
		for len(name) < nameLength {
			name += fmt.Sprintf("%x", random.Uint64())
		}
		names = append(names, name[:nameLength])
		all[fmt.Sprintf("app/%03d.yaml", i/100)] += configMap(names[i], "k: v") + "---\n"
	}
	return all, names
}

func TestTwentyThousandObjectsInOneSync(t *testing.T) {
	const count = 20_000
	all, names := bulk(t, count, 240)
	w := newTestEnv(t, private(false), oneSync)
	w.timeout *= 4
	w.Push(all)
	w.Start()
	w.WaitForMetric(count, "trueup_managed_objects")
	w.WaitForMetric(1, "trueup_sync_status", "status=Synced")
	if parts := w.List("configmap", "trueup.dev/role=part"); len(parts) < 3 {
		t.Errorf("the inventory has %d parts", len(parts))
	}
	if got := writes(w.RecordRequests(w.Restart)); len(got) > 0 {
		t.Errorf("a restart wrote %q", got)
	}

	requests := w.RecordRequests(func() {
		w.Push(files{"app/000.yaml": strings.Replace(strings.Replace(all["app/000.yaml"], "k: v", "k: new", 1), configMap(names[1], "k: v"), "", 1)})
	})
	if got := writes(requests); len(got) > 6 || slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, ".part.") }) {
		t.Errorf("a small commit wrote %q", got)
	}
	w.ExpectField("configmap/"+names[0], "data.k", "new")
	w.WaitForDeletion("configmap/" + names[1])
	w.Patch("kubectl-edit", "configmap/"+names[count-1], "data: {k: edited}")
	w.WaitForField("configmap/"+names[count-1], "data.k", "v")
	if stored := w.ListInventories()["app"]; len(stored.Entries) != count-1 {
		t.Errorf("the stored inventory has %d entries", len(stored.Entries))
	}
}

func TestPartsAreReplacedWholeAndMended(t *testing.T) {
	t.Parallel()
	all, _ := bulk(t, 400, 200)
	w := newTestEnv(t, plain, oneSync)
	proxy := w.StartProxy()
	w.Deploy(all)

	// A reader who comes between any two of the agent's writes finds every entry.
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(rw, r)
		if isWrite(r) && r.Method != http.MethodPatch {
			if got := len(w.ListInventories()["app"].Entries); got != 400 {
				t.Errorf("after %s %s a reader finds %d entries", r.Method, r.URL.Path, got)
			}
		}
	})
	old := w.List("configmap", "trueup.dev/role=part")[0].GetName()
	for name := range all {
		all[name] = strings.ReplaceAll(all[name], "k: v", "k: new")
	}
	w.Push(all)
	w.WaitForDeletion("configmap/" + old)
	w.quiet()
	proxy.Intercept(nil)

	part := "configmap/" + w.List("configmap", "trueup.dev/role=part")[0].GetName()
	w.Delete(part)
	w.WaitUntil("the part to be written again", func() bool { return len(w.ListInventories()["app"].Entries) == 400 })
	w.Stop()
	w.Delete(part)
	w.Start()
	w.WaitForEvent("SyncFailed", "cannot read the inventory", "is missing or damaged; restore it, or delete it")
}

func TestStoredInventoryOfFormatOneOpens(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "")
	text, err := os.ReadFile("../internal/inventory/testdata/format-1.json")
	require(t, err)
	var stored []corev1.ConfigMap
	require(t, json.Unmarshal(text, &stored))
	for _, configMap := range stored {
		_, err := w.newCoreClient().ConfigMaps(w.ns).Create(t.Context(), &configMap, metav1.CreateOptions{})
		require(t, err)
	}
	contents, err := inventory.NewStore(w.newCoreClient(), "trueup", w.ns).Load(t.Context())
	require(t, err)
	require(t, contents.Records["app"].Err())
	if inv := contents.Records["app"].Inventory(); len(inv.Entries) != 4 || contents.Sources["main"].Inventories != 1 || contents.Control.Approvals["app"] != inv.Status.Hold {
		t.Errorf("got %+v with %d entries", contents, len(inv.Entries))
	}
}

func TestLostInventoryIsRebuilt(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{fields: [data.tuned, data.removed], onUpdate: preserve}]",
		files{"app/c.yaml": configMap("c", "ours: one, dropped: x, tuned: git, removed: git, edited: git")})
	w.Patch("kubectl-edit", "configmap/c", "data: {tuned: theirs, removed: null}")
	w.ExpectEventCount(2, "DriftPreserved")
	w.Stop()
	w.Delete("configmap/$NS.inventory.app")
	w.Patch("kubectl-edit", "configmap/c", "data: {edited: theirs}")
	w.Push(files{"app/c.yaml": configMap("c", "ours: two, tuned: git, removed: git, edited: git")})
	w.Start()
	w.ExpectField("configmap/c", "data", `{"edited":"git","ours":"two","tuned":"theirs"}`)
	w.ExpectEventCount(1, "DriftOverwritten")
	w.ExpectEventCount(0, "Adopted")
	w.WaitForMetric(2, "trueup_drift_fields")
}

func TestInventoryDeletedUnderARunningAgentComesBack(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	text := w.GetField("configmap/$NS.inventory.app", inventoryText)
	w.ExpectWrites(func() {
		w.Delete("configmap/$NS.inventory.app")
		w.WaitForField("configmap/$NS.inventory.app", inventoryText, text)
	})
}

func TestUnreadableOrNewerInventoryStopsOnlyItsSync(t *testing.T) {
	t.Parallel()
	const ref = "configmap/$NS.inventory.a"
	w := newDeployedEnv(t, plain, twoSyncs, merged(numbered("a", "a", 2), numbered("b", "b", 1)))
	good := w.GetField(ref, inventoryText)
	w.Stop()
	newer := strings.Replace(good, `"format": 2`, `"format": 3`, 1)
	w.Patch("later", ref, fmt.Sprintf("data: {inventory.json: %q}", newer))
	w.Push(files{"a/a-0.yaml": configMap("a-0", "k: new"), "a/a-1.yaml": gone, "b/b-0.yaml": configMap("b-0", "k: new")})
	w.ExpectWrites(w.Start, "patch configmaps/b-0")
	w.WaitForEvent("SyncFailed", "a newer Trueup wrote it, in format 3; upgrade Trueup")
	w.ExpectField(ref, inventoryText, newer)

	w.Patch("backup", ref, fmt.Sprintf("data: {inventory.json: %q}", good))
	w.WaitForField("configmap/a-0", "data.k", "new")
	w.WaitForDeletion("configmap/a-1")
	w.ExpectAllSynced()
}

func TestLostKeyLosesNoPreservedValue(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"rules: [{onCreate: preserve}]")
	w.Create(configMap("c", "a: theirs"))
	w.Deploy(files{"app/c.yaml": configMap("c", "a: git")})
	w.Stop()
	w.Delete("secret/$NS.key")
	w.Start()
	w.ExpectField("configmap/c", "data.a", "theirs")
	w.ExpectEventCount(1, "Drift")
	w.ExpectWrites(w.Restart)
}
