package object

import (
	"slices"
	"strconv"
	"strings"
)

// Labels and annotations that Trueup sets or reads on managed objects.
const (
	AgentLabel = "trueup.dev/agent"
	SyncLabel  = "trueup.dev/sync"

	PruneAnnotation       = "trueup.dev/prune"
	HookAnnotation        = "trueup.dev/hook"
	WaveAnnotation        = "trueup.dev/wave"
	ReplaceAnnotation     = "trueup.dev/replace"
	DecryptAnnotation     = "trueup.dev/decrypt"
	LastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"
)

// Labels and annotations of Flux, Argo CD and Helm. They keep their meaning, so that a migration loses nothing.
const (
	fluxPrune          = "kustomize.toolkit.fluxcd.io/prune"
	fluxReconcile      = "kustomize.toolkit.fluxcd.io/reconcile"
	fluxApplyPolicy    = "kustomize.toolkit.fluxcd.io/ssa"
	fluxForce          = "kustomize.toolkit.fluxcd.io/force"
	fluxDecrypt        = "kustomize.toolkit.fluxcd.io/decrypt"
	argoSyncOptions    = "argocd.argoproj.io/sync-options"
	argoSyncWave       = "argocd.argoproj.io/sync-wave"
	helmResourcePolicy = "helm.sh/resource-policy"
)

// ApplyPolicy says when an object may be written.
type ApplyPolicy uint8

// The apply policies.
const (
	ApplyAlways ApplyPolicy = iota
	// ApplyIfNotPresent creates a missing object, and never updates an existing one.
	ApplyIfNotPresent
	ApplyNever
)

// Marks are the instructions in an object's labels and annotations.
type Marks struct {
	ApplyPolicy ApplyPolicy
	// Keep forbids pruning.
	Keep bool
	// AllowDataLoss lifts the holds for data that Git cannot restore.
	AllowDataLoss bool
	// ConfirmPrune makes pruning wait for approval.
	ConfirmPrune bool
	// PruneLast prunes the object after every wave.
	PruneLast bool
	// Force permits replacement, as ReplaceAnnotation does.
	Force bool
	// ForbidReplace overrides Force, also that of the object's other side.
	ForbidReplace bool
}

type markReader struct{ labels, annotations map[string]string }

func equalsValue(actual, expected string) bool {
	return strings.EqualFold(strings.TrimSpace(actual), expected)
}

// hasFluxMark reads labels too, as Flux does.
func (r markReader) hasFluxMark(key, value string) bool {
	return equalsValue(r.annotations[key], value) || equalsValue(r.labels[key], value)
}

func (r markReader) hasArgoOption(options ...string) bool {
	for given := range strings.SplitSeq(r.annotations[argoSyncOptions], ",") {
		if slices.ContainsFunc(options, func(option string) bool { return equalsValue(given, option) }) {
			return true
		}
	}
	return false
}

// findExclusionMark returns the key of the mark that forbids every write, or "".
func (r markReader) findExclusionMark() string {
	switch {
	case r.hasFluxMark(fluxReconcile, "disabled"):
		return fluxReconcile
	case r.hasFluxMark(fluxApplyPolicy, "Ignore"):
		return fluxApplyPolicy
	}
	return ""
}

// ReadMarks returns the marks in an object's labels and annotations.
func ReadMarks(labels, annotations map[string]string) Marks {
	r := markReader{labels, annotations}
	marks := Marks{
		Keep:          FindKeepMark(labels, annotations) != "",
		AllowDataLoss: annotations[PruneAnnotation] == "true",
		ConfirmPrune:  r.hasArgoOption("Prune=confirm", "Delete=confirm"),
		PruneLast:     r.hasArgoOption("PruneLast=true"),
		Force:         r.hasFluxMark(fluxForce, "enabled") || r.hasArgoOption("Force=true"),
		ForbidReplace: annotations[ReplaceAnnotation] == "false",
	}
	if r.findExclusionMark() != "" {
		marks.ApplyPolicy = ApplyNever
	} else if r.hasFluxMark(fluxApplyPolicy, "IfNotPresent") {
		marks.ApplyPolicy = ApplyIfNotPresent
	}
	return marks
}

// FindKeepMark returns the key of the label or annotation that forbids pruning an object, or "".
func FindKeepMark(labels, annotations map[string]string) string {
	r := markReader{labels, annotations}
	switch value, isSet := annotations[PruneAnnotation]; {
	case isSet && !equalsValue(value, "true"):
		// Any value but "true" keeps the object, so that a typo deletes nothing.
		return PruneAnnotation
	case r.hasFluxMark(fluxPrune, "disabled"):
		return fluxPrune
	case r.hasArgoOption("Prune=false", "Delete=false"):
		return argoSyncOptions
	case equalsValue(annotations[helmResourcePolicy], "keep"):
		return helmResourcePolicy
	}
	return r.findExclusionMark()
}

// IsDecryptionDisabled reports whether an object must reach the cluster encrypted. getAnnotation returns "" for a missing key.
func IsDecryptionDisabled(getAnnotation func(key string) string) bool {
	return equalsValue(getAnnotation(DecryptAnnotation), "disabled") || equalsValue(getAnnotation(fluxDecrypt), "disabled")
}

// Wave is an object's sync wave. The zero value is that of an object with no wave annotation.
type Wave struct {
	Number int
	IsSet  bool
}

// readWave returns the wave in annotations. invalidKey names an annotation whose value is not an integer.
func readWave(annotations map[string]string) (wave Wave, invalidKey string) {
	for _, key := range []string{argoSyncWave, WaveAnnotation} {
		if value, isSet := annotations[key]; isSet {
			number, err := strconv.Atoi(strings.TrimSpace(value))
			if err != nil {
				return wave, key
			}
			wave = Wave{Number: number, IsSet: true}
		}
	}
	return wave, ""
}
