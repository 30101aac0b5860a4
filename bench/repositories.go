package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// repository is an input of another shape than the reference's. Each is timed small, and ten times larger.
type repository struct {
	name   string
	small  int
	config func(size int) string
	tree   func(size int) files
}

const oneSync = "syncs: [{path: all, namespace: bench}]\n"

func fixed(config string) func(int) string { return func(int) string { return config } }

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: bench}\ndata:\n  key: %s\n", name, value)
}

func each(size int, one func(i int) files) files {
	tree := files{}
	for i := range size {
		maps.Copy(tree, one(i))
	}
	return tree
}

// listed adds an overlay over one directory for each app.
func listed(size int, one func(dir string, i int) files) files {
	list := "resources:\n- probe.yaml\n"
	tree := each(size, func(i int) files {
		list += "- " + appName(i) + "\n"
		return one("all/"+appName(i)+"/", i)
	})
	tree["all/kustomization.yaml"] = list
	return tree
}

// withTop is the monolith under an overlay that changes every app.
func withTop(size int) files {
	tree := workload(size)
	tree["all/kustomization.yaml"] += `- probe.yaml
namespace: bench
labels: [{pairs: {cluster: prod}}]
images: [{name: example.com/app-0001, newTag: pinned}]
patches:
- {target: {kind: Deployment}, patch: '- {op: add, path: /spec/minReadySeconds, value: 5}'}
`
	return tree
}

// withMore adds lines to that overlay, which ends in its patches.
func withMore(lines string) func(size int) files {
	return func(size int) files {
		tree := withTop(size)
		tree["all/kustomization.yaml"] += lines
		return tree
	}
}

// keptWhole keeps an overlay from being built in pieces.
const keptWhole = "buildMetadata: [transformerAnnotations]"

// forEach returns a line for each app.
func forEach(size int, line string) string {
	var all strings.Builder
	for i := range size {
		all.WriteString(strings.ReplaceAll(line, "APP", appName(i)) + "\n")
	}
	return all.String()
}

var shapes = []repository{
	{"plain-manifests", 500, fixed(oneSync), func(size int) files {
		return each(size, func(i int) files { return files{"all/" + appName(i) + ".yaml": configMap(appName(i), "v")} })
	}},
	{"900KiB-configmaps", 5, fixed(oneSync), func(size int) files {
		return each(size, func(i int) files {
			return files{"all/" + appName(i) + ".yaml": configMap(appName(i), "|"+strings.Repeat("\n    "+strings.Repeat("x", 99), 9216))}
		})
	}},
	{"custom-kinds", 10, fixed(oneSync), func(size int) files {
		return each(size, func(i int) files {
			return files{"all/" + appName(i) + ".yaml": fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kind%[1]ds.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Kind%[1]d, plural: kind%[1]ds},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}
---
{apiVersion: example.com/v1, kind: Kind%[1]d, metadata: {name: one}, spec: {size: 1}}
`, i)}
		})
	}},
	{"rules", 50, func(size int) string {
		config := oneSync + "rules:\n"
		for i := range size {
			config += fmt.Sprintf("- {paths: ['apps/%s/**'], kinds: [Deployment], fields: ['spec.template.spec.containers[*].image'], onUpdate: preserve}\n", appName(i))
		}
		return config
	}, func(int) files { return withTop(200) }},
	{"overlay-that-transforms", 40, fixed(oneSync), withTop},
	{"overlay-with-replacements", 40, fixed(oneSync), withMore(
		"replacements: [{source: {name: probe, fieldPath: data.key}, targets: [{select: {kind: Ingress}, fieldPaths: [metadata.labels.cluster]}]}]")},
	{"overlay-with-a-shared-secret", 40, fixed(oneSync), withMore(
		"- {target: {kind: ServiceAccount}, patch: '- {op: add, path: /imagePullSecrets, value: [{name: pull}]}'}\nsecretGenerator: [{name: pull, literals: [K=v]}]")},
	{"overlay-that-renames-and-deletes", 40, fixed(oneSync), withMore(
		"- {target: {kind: Service, name: app-0000}, patch: '- {op: replace, path: /metadata/name, value: renamed}'}\n" +
			"- {target: {kind: Ingress}, patch: '{$patch: delete, kind: Any, metadata: {name: any}}'}")},
	{"overlay-with-a-line-for-each", 40, fixed(oneSync), func(size int) files {
		tree := workload(size)
		tree["all/kustomization.yaml"] += "- probe.yaml\nimages:\n" + forEach(size, "- {name: example.com/APP, newTag: pinned}") +
			"patches:\n" + forEach(size, "- {target: {kind: Deployment, name: APP}, patch: '- {op: add, path: /spec/minReadySeconds, value: 5}'}")
		return tree
	}},
	{"overlay-over-teams", 100, fixed(oneSync), func(size int) files {
		const teams = 8
		tree := workload(size)
		maps.Copy(tree, listed(teams, func(dir string, team int) files {
			list := "resources:\n"
			for i := team; i < size; i += teams {
				list += "- ../../apps/" + appName(i) + "/prod\n"
			}
			return files{dir + "kustomization.yaml": list}
		}))
		return tree
	}},
	{"overlay-over-one-file", 500, fixed(oneSync), func(size int) files {
		return files{"all/kustomization.yaml": "{namespace: bench, resources: [probe.yaml, all.yaml]}", "all/all.yaml": forEach(size, "---\n"+configMap("APP", "v"))}
	}},
	{"overlay-built-whole", 40, fixed(oneSync), withMore(keptWhole)},
	{"sops-files", 10, fixed("syncs: [{path: all, namespace: bench, sops: {secret: age}}]\n"), func(size int) files {
		return listed(size, func(dir string, i int) files {
			command := exec.CommandContext(ctx, "sops", "--config", example(".sops.yaml"), "encrypt", "--filename-override", "secret.yaml")
			command.Stdin = strings.NewReader(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: value-%d}}", appName(i), i))
			return files{dir + "secret.yaml": must(sandbox.RunCommand(command)), dir + "kustomization.yaml": "resources: [secret.yaml]"}
		})
	}},
	{"helm-charts", 10, fixed(oneSync), func(size int) files {
		tree := listed(size, func(dir string, i int) files {
			return files{dir + "kustomization.yaml": "helmGlobals: {chartHome: ../../charts}\nhelmCharts: [{name: app, releaseName: " + appName(i) + "}]"}
		})
		for _, name := range []string{"deployment.yaml", "network.yaml"} {
			tree["charts/app/templates/"+name] = strings.ReplaceAll(base[name], "APP", "{{ .Release.Name }}")
		}
		tree["charts/app/Chart.yaml"], tree["charts/app/values.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0}", "{}"
		return tree
	}},
	{"kube-prometheus", 0, fixed(oneSync), kubePrometheus},
}

func example(name string) string {
	return filepath.Join(sandbox.FindProjectRoot(), "..", "examples", name)
}

// kubePrometheus is nil if the corpus is absent.
func kubePrometheus(int) files {
	root, tree := os.DirFS(filepath.Join(os.Getenv("TRUEUP_CORPUS"), "kube-prometheus")), files{}
	if fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			tree["stack/"+name] = string(must(fs.ReadFile(root, name)))
		}
		return err
	}) != nil {
		return nil
	}
	tree["all/kustomization.yaml"] = "resources: [../stack, probe.yaml]"
	return tree
}

func repositories(wanted *regexp.Regexp) {
	begun := false
	for _, shape := range shapes {
		if !wanted.MatchString("wide/" + shape.name) {
			continue
		}
		if !begun {
			header("input", "size", "first sync", "commit of one file", "restart: requests, writes", "memory", "`diff`", "`render`")
			begun = true
		}
		if shape.time(shape.small); shape.small > 0 {
			shape.time(10 * shape.small)
		}
	}
}

func (shape repository) time(size int) {
	tree := shape.tree(size)
	if tree == nil {
		row(shape.name, "absent; point TRUEUP_CORPUS at the corpus")
		return
	}
	probe := func(value string) files { return files{"all/probe.yaml": configMap("probe", value)} }
	maps.Copy(tree, probe("first"))
	r := newRig(shape.config(size), tree)
	defer r.close()
	r.write("age/key", string(must(os.ReadFile(example("sops-age/example.agekey")))))
	edit := probe("second")
	// Where there are apps, the commit changes one of those.
	for _, name := range []string{"all/app-0002/kustomization.yaml", "apps/app-0002/prod/kustomization.yaml"} {
		if text, has := tree[name]; has {
			edit = files{name: text + "\nlabels: [{pairs: {edited: 'yes'}}]\n"}
		}
	}
	if text, has := tree["all/all.yaml"]; has {
		edit = files{"all/all.yaml": strings.Replace(text, "key: v", "key: edited", 1)}
	}
	first, commit := r.settle(r.launch), r.commit(edit)
	memory, restart := r.memory(), r.restart()
	check(r.remote.Save(probe("third")))
	row(shape.name, fmt.Sprint(max(size, 1)), first.String(), commit.String(), fmt.Sprintf("%d, %d", restart.requests, restart.writes), memory.String(),
		r.time(*binary, "diff --config "+r.config+" ."), r.time(*binary, "render --config "+r.config+" ."))
}
