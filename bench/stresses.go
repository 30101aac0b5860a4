package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// stresses put the agent in a busy cluster.
var stresses = []struct {
	name string
	run  func() string
}{
	{"hand-edits", func() string { return handEdits(100) + "; " + handEdits(1000) }},
	{"status-updates", statusUpdates},
	{"foreign-objects", func() string { return foreignObjects(5000) + "; " + foreignObjects(50_000) }},
	{"beside-a-large-sync", besideALargeSync},
	{"beside-whole-builds", besideWholeBuilds},
	{"many-commits", manyCommits},
}

func handEdits(count int) string {
	r := newRig(monolith, workload(count))
	defer r.close()
	r.settle(r.launch)
	idle()
	var editing time.Duration
	c := r.settle(func() {
		began := time.Now()
		inParallel(count, func(i int) error {
			r.handEdit(i)
			return nil
		})
		editing = time.Since(began)
	})
	return fmt.Sprintf("%d made in %s, %d undone by %s", count, seconds(editing), c.objects, c)
}

func (r *rig) cpu() float64 {
	return must(strconv.ParseFloat(r.metric("process_cpu_seconds_total"), 64))
}

func statusUpdates() string {
	const rate, duration = 200, 10
	r := newRig(fleet, workload(200))
	defer r.close()
	r.settle(r.launch)
	idle()
	before, began := r.cpu(), time.Now()
	c := r.measure("trueup", func() {
		inParallel(rate*duration, func(i int) error {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / rate)))
			patch := fmt.Appendf(nil, `{"status": {"collisionCount": %d}}`, i+1)
			_, err := r.client.AppsV1().Deployments(namespace).Patch(ctx, appName(i%200), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			return err
		})
	})
	return fmt.Sprintf("%d a second take %.0f%% of a core, and cause %d requests", rate, 100*(r.cpu()-before)/duration, c.requests)
}

func foreignObjects(count int) string {
	r := newRig(fleet, workload(200))
	defer r.close()
	inParallel(count, func(i int) error {
		_, err := r.client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{Name: fmt.Sprint("foreign-", i)}, metav1.CreateOptions{})
		return err
	})
	return fmt.Sprintf("among %d, the first sync takes %s, a commit %s, and memory is %s", count, r.settle(r.launch), r.commit(oneApp(0, "2")), r.memory())
}

// awaitProbe returns how long the probe takes to get a value.
func (r *rig) awaitProbe(value string) string {
	began := time.Now()
	r.await("the probe", 5*time.Millisecond, func() bool {
		return must(r.client.CoreV1().ConfigMaps(namespace).Get(ctx, "probe", metav1.GetOptions{})).Data["key"] == value
	})
	return seconds(time.Since(began))
}

// besideWholeBuilds times a small commit while each worker is on an overlay of 1,000 objects that is built whole.
func besideWholeBuilds() string {
	tree := withMore(keptWhole)(200)
	tree["all/probe.yaml"], tree["small/probe.yaml"] = configMap("other", "v0"), configMap("probe", "v0")
	for i := range min(max(runtime.GOMAXPROCS(0), 2), 8) {
		tree[fmt.Sprintf("large/%d/kustomization.yaml", i)] = fmt.Sprintf("{namePrefix: n%d-, resources: [../../all]}", i)
	}
	r := newRig("syncs: [{path: 'large/*'}, {path: small}]\n", tree)
	defer r.close()
	r.settle(r.launch)
	r.push(everyObject("r2"))
	r.poke()
	time.Sleep(time.Second)
	r.push(files{"small/probe.yaml": configMap("probe", "v1")})
	r.poke()
	took := r.awaitProbe("v1")
	began := time.Now()
	r.awaitRevision(100 * time.Millisecond)
	return fmt.Sprintf("a commit takes %s, and the large one is through %s later", took, seconds(time.Since(began)))
}

// besideALargeSync times a hand edit and a small commit while a commit to 5,000 objects of another sync is rendered, and while it is applied.
func besideALargeSync() string {
	tree := workload(1000)
	tree["small/probe.yaml"] = configMap("probe", "v0")
	r := newRig("syncs: [{path: all}, {path: small}]\n", tree)
	defer r.close()
	r.settle(r.launch)
	configMaps := r.client.CoreV1().ConfigMaps(namespace)
	reached := func(app int, release string) bool {
		return must(r.client.CoreV1().Services(namespace).Get(ctx, appName(app), metav1.GetOptions{})).Labels["release"] == release
	}
	var results []string
	for i, phase := range []string{"rendered", "applied"} {
		release := fmt.Sprint("r", i+2)
		r.push(everyObject(release))
		r.poke()
		time.Sleep(300 * time.Millisecond)
		r.await("the large sync to be "+phase, 50*time.Millisecond, func() bool {
			return i == 0 || reached(0, release)
		})
		must(configMaps.Patch(ctx, "probe", types.MergePatchType, []byte(`{"data": {"key": "edited"}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"}))
		edit := r.awaitProbe(fmt.Sprint("v", i))
		r.push(files{"small/probe.yaml": configMap("probe", fmt.Sprint("v", i+1))})
		r.poke()
		results = append(results, fmt.Sprintf("while that is %s, a hand edit is undone in %s and a commit takes %s", phase, edit, r.awaitProbe(fmt.Sprint("v", i+1))))
		if reached(i*999, release) {
			check(errors.New("the large sync was through too soon to be in the way"))
		}
		r.awaitRevision(100 * time.Millisecond)
	}
	return strings.Join(results, "; ")
}

func manyCommits() string {
	const apps, commits, every = 20, 2000, 400
	r := newRig(monolith, workload(apps))
	defer r.close()
	r.settle(r.launch)
	var results []string
	for i := 1; i <= commits; i++ {
		r.push(oneApp(i%apps, fmt.Sprint("t", i)))
		r.poke()
		if r.awaitRevision(10 * time.Millisecond); i%every != 0 {
			continue
		}
		var size int64
		check(filepath.Walk(filepath.Join(r.dir, "cache"), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				size += info.Size()
			}
			return err
		}))
		results = append(results, fmt.Sprintf("\n- after %d: %s, %s goroutines, a cache of %d KiB", i, r.memory(), r.metric("go_goroutines"), size>>10))
	}
	return strings.Join(results, "")
}
