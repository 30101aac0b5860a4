package e2e

import (
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

const fluxPrefix = "kustomize.toolkit.fluxcd.io/"

func TestFluxExclusionMarksStopWritesAndPruning(t *testing.T) {
	t.Parallel()
	for name, metadata := range map[string]string{
		"reconcile annotation": "annotations: {" + fluxPrefix + "reconcile: disabled}",
		"ssa label":            "labels: {" + fluxPrefix + "ssa: ignore}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 3))
			w.ExpectWrites(func() {
				w.Push(files{
					"app/c-0.yaml":   manifest("v1", "ConfigMap", "c-0", metadata, "data: {k: git}"),
					"app/never.yaml": documents(manifest("v1", "ConfigMap", "never", metadata, ""), manifest("unknown.example.com/v1", "Unknown", "u", metadata, "")),
				})
				w.Patch("kubectl-edit", "configmap/c-0", "data: {k: edited}")
				w.ExpectAllSynced()
				w.Restart()
			})

			w.ExpectWrites(func() {
				w.Patch("kubectl-edit", "configmap/c-1", "{metadata: {"+metadata+"}, data: {k: edited}}")
				w.WaitForEvent("DriftDetected ConfigMap/c-1", "data.k")
				w.Push(files{"app/c-1.yaml": configMap("c-1", "k: v, more: git")})
				w.WaitForStatus("app", inventory.Suspended)
			})
			w.Push(files{"app/c-0.yaml": gone, "app/c-1.yaml": gone, "app/never.yaml": gone})
			w.WaitForMetric(1, "trueup_managed_objects")
			w.ExpectNoDeletion()
			w.ExpectField("configmap/c-0", "data.k", "edited")
			w.ExpectField("configmap/c-1", "data.k", "edited")
		})
	}
}

func TestRemovingAnExclusionMarkResumesWrites(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("c", "k: v1"), "app/d.yaml": manifest("v1", "ConfigMap", "d", "annotations: {"+fluxPrefix+"ssa: Ignore}", "")})
	w.RunKubectl("annotate", "configmap/c", fluxPrefix+"reconcile=disabled")
	w.Push(files{"app/c.yaml": configMap("c", "k: v2"), "app/d.yaml": configMap("d", "k: v2")})
	w.WaitForField("configmap/d", "data.k", "v2")
	w.ExpectField("configmap/c", "data.k", "v1")
	w.RunKubectl("annotate", "configmap/c", fluxPrefix+"reconcile-")
	w.WaitForField("configmap/c", "data.k", "v2")
	w.ExpectAllSynced()
}

func TestIfNotPresentOnlyCreates(t *testing.T) {
	t.Parallel()
	getFiles := func(value string) files {
		newSecret := func(name string) string {
			return manifest("v1", "Secret", name, "annotations: {"+fluxPrefix+"ssa: IfNotPresent}", "stringData: {key: "+value+"}")
		}
		return files{"app/secrets.yaml": documents(newSecret("filled"), newSecret("existing"), newSecret("untouched"))}
	}
	w := newTestEnv(t, plain, oneSync)
	w.Create(secret("existing", "key: theirs"))
	w.Deploy(merged(getFiles("placeholder"), numbered("app", "c", 1)))
	w.ExpectWrites(func() {
		w.Patch("certgen", "secret/filled", "stringData: {key: generated}")
		w.Push(getFiles("changed"))
		w.ExpectAllSynced()
	})
	w.Restart()
	w.ExpectAllSynced()
	w.ExpectField("secret/filled", "data.key", encoded("generated"))
	w.ExpectField("secret/existing", "data.key", encoded("theirs"))
	w.Delete("secret/existing")
	w.WaitForField("secret/existing", "data.key", encoded("changed"))

	w.Push(removed(getFiles("")))
	w.WaitForDeletion("secret/untouched", "secret/existing")
	w.WaitForHolds(heldObjects{"Secret/filled": {inventory.DataNotInGit}})
}

func TestForceMarksPermitReplacement(t *testing.T) {
	t.Parallel()
	getFiles := func(value string) files {
		all := files{}
		for name, metadata := range map[string]string{
			"flux": "annotations: {" + fluxPrefix + "force: Enabled}", "flux-label": "labels: {" + fluxPrefix + "force: enabled}",
			"argo": "annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}", "unmarked": "annotations: {" + fluxPrefix + "force: disabled}",
		} {
			all["app/"+name+".yaml"] = manifest("v1", "ConfigMap", name, metadata, "immutable: true, data: {k: "+value+"}")
		}
		return all
	}
	w := newDeployedEnv(t, plain, oneSync, getFiles("v1"))
	w.Push(getFiles("v2"))
	for _, name := range []string{"flux", "flux-label", "argo"} {
		w.WaitForField("configmap/"+name, "data.k", "v2")
	}
	w.WaitForStatus("app", inventory.Failed, "$NS/unmarked")
	w.ExpectField("configmap/unmarked", "data.k", "v1")

	w.Push(files{"app/unmarked.yaml": getFiles("v1")["app/unmarked.yaml"]})
	w.Push(files{"app/flux.yaml": manifest("v1", "ConfigMap", "flux", "annotations: {trueup.dev/replace: 'false'}", "immutable: true, data: {k: v3}")})
	w.WaitForStatus("app", inventory.Failed, "$NS/flux")
	w.ExpectField("configmap/flux", "data.k", "v2")
}

func TestArgoConfirmationIsAHold(t *testing.T) {
	t.Parallel()
	declared := files{"app/all.yaml": documents(
		manifest("v1", "ConfigMap", "c-0", "annotations: {argocd.argoproj.io/sync-options: Prune=confirm}", ""),
		manifest("v1", "ConfigMap", "c-1", "annotations: {argocd.argoproj.io/sync-options: 'Validate=false, Delete=confirm'}", ""),
	)}
	w := newDeployedEnv(t, plain, oneSync, merged(declared, numbered("app", "other", 2)))
	w.Patch("operator", "configmap/c-1", "metadata: {"+w.GetOwnerMetadata("configmap/other-0")+"}")
	w.Push(merged(removed(declared), files{"app/other-0.yaml": gone}))
	held := holdEach("c", 2, inventory.ConfirmationRequired)
	held["ConfigMap/other-0"] = []inventory.HoldReason{inventory.CascadesToKept}
	w.ExpectDurableHolds(held)
	w.Approve("app")
	w.WaitForDeletion(refs("c", 2)...)
}

func TestKeepMarkCountsEvenIfItWasNeverApplied(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 2))
	w.Push(files{"app/c-0.yaml": manifest("v1", "ConfigMap", "c-0", keepMark, "data: {'not a key': v}")})
	w.WaitForStatus("app", inventory.Failed)
	w.Push(files{"app/c-0.yaml": gone})
	w.ExpectEventCount(1, "PruneSkipped")
	w.ExpectNoDeletion()
}

func TestObjectThatDisablesDecryptionStaysEncrypted(t *testing.T) {
	t.Parallel()
	const definition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.example.com}, spec: {group: $NS.example.com,
  scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	for name, config := range map[string]string{"with a key": sopsSync, "with no key": oneSync} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, config)
			w.WriteSecret("age", files{"key": ageKey})
			newSopsSecret := func(name, annotations string) string {
				return manifest("$NS.example.com/v1", "Gadget", name, "annotations: {"+annotations+"}", "spec: {password: CANARY-"+name+"}")
			}
			plaintext := files{
				"app/flux.yaml": newSopsSecret("flux", fluxPrefix+"decrypt: Disabled"), "app/own.yaml": newSopsSecret("own", "trueup.dev/decrypt: disabled"),
				"app/overlay/late.yaml": newSopsSecret("late", ""),
			}
			if config == sopsSync {
				plaintext["app/own.yaml"] = documents(plaintext["app/own.yaml"], secret("opened", "password: plain"))
			}
			w.Deploy(merged(w.EncryptFiles(plaintext, "--encrypted-regex", "^password$"), files{
				"app/crd.yaml": definition, "app/overlay/kustomization.yaml": "resources: [late.yaml]\ncommonAnnotations: {" + fluxPrefix + "decrypt: disabled}",
			}))
			for _, name := range []string{"flux", "own", "late"} {
				if password := w.GetField("gadget/"+name, "spec.password"); !strings.HasPrefix(password, "ENC[") || w.GetField("gadget/"+name, "sops.mac") == absent {
					t.Errorf("%s reached the cluster with the password %q, or without its SOPS metadata", name, password)
				}
			}
			if config == sopsSync {
				w.ExpectField("secret/opened", "data.password", encoded("plain"))
			} else {
				w.Push(files{"app/overlay/kustomization.yaml": "resources: [late.yaml]"})
				w.WaitForStatus("app", inventory.Failed, "app/overlay/late.yaml", "sops.secret")
			}
		})
	}
}
