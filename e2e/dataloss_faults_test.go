package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// These faults are mistakes that would lose data. Each has an ordinary commit beside it, often a SIGKILL in
// its course, and is then corrected. The objects of the sync apps-data must come through with their UIDs.

var dataFiles = files{
	"apps/data/keep.yaml":  configMap("keep-data", ""),
	"apps/data/db.yaml":    newStatefulSet("db", "annotations: {trueup.dev/replace: 'true'}", "serviceName: db, "+deleteClaims),
	"apps/data/owner.yaml": manifest("v1", "ServiceAccount", "owner", "", ""),
	"apps/data/login.yaml": manifest("v1", "Secret", "login", "", ""),
	"apps/data/flux.yaml":  secret("flux", "k: v"),
}

var dataRefs = []string{
	"statefulset/db", "persistentvolumeclaim/data-db-0", "serviceaccount/owner", "persistentvolumeclaim/owned", "secret/login", "secret/flux",
}

// createData gives the objects of apps-data what Git cannot restore.
func (s *faultInjector) createData() {
	s.Create(newService("between", s.GetOwnerMetadata("serviceaccount/owner")))
	s.Create(claim("owned", s.GetOwnerMetadata("service/between")))
	s.Patch("operator", "secret/login", "stringData: {password: generated}")
	s.WaitForObjects(dataRefs...)
	for _, ref := range dataRefs {
		s.dataUIDs[ref] = s.GetUID(ref)
	}
}

func (s *faultInjector) expectDataIntact() {
	s.t.Helper()
	for ref, uid := range s.dataUIDs {
		s.ExpectObjects(ref)
		s.ExpectField(ref, "metadata.uid", uid)
	}
}

// commitMistake pushes mistake along with an ordinary commit, expects the hold on object, and then restores the files.
func (s *faultInjector) commitMistake(mistake files, object string, reason inventory.HoldReason) {
	s.Save(mistake)
	s.commitWithOptionalKill()
	s.waitForHold(object, reason)
	for name := range mistake {
		content, existed := dataFiles[name]
		s.Save(files{name: map[bool]string{true: content, false: gone}[existed]})
	}
	s.commit()
}

func (s *faultInjector) commitWithOptionalKill() {
	if s.random.IntN(2) == 0 {
		s.killAtWrite(s.random.IntN(2) == 0)
	} else {
		s.commit()
	}
	s.WaitForRevision()
}

func (s *faultInjector) waitForHold(object string, reason inventory.HoldReason) {
	s.WaitUntil(fmt.Sprintf("the hold %s on %s", reason, object), func() bool {
		s.expectDataIntact()
		held, _ := s.GetHolds()
		return slices.Contains(held[object], reason)
	})
}

// rewindSource adds more objects than a rollback may remove, and then force-pushes the commit before.
func (s *faultInjector) rewindSource() {
	s.counter++
	prefix, before := fmt.Sprint("late", s.counter), s.revision
	late := files{"apps/late/all.yaml": ""}
	for i := range 11 {
		late["apps/late/all.yaml"] += secret(fmt.Sprint(prefix, "-", i), "") + "---\n"
	}
	s.Push(late)
	isStopped := s.random.IntN(2) == 0
	if isStopped {
		s.agent.Stop(syscall.SIGKILL)
	}
	s.RunGit("reset", "--hard", before)
	s.RunGit("push", "--force")
	if s.revision = before; isStopped {
		s.Launch()
	}
	s.WaitForRevision()
	s.waitForHold("Secret/"+prefix+"-0", inventory.SourceRewound)
	s.Approve("apps-late")
	s.WaitForDeletion("configmap/$NS.inventory.apps-late")
}

// makeDirectoryUnreadable turns apps/data into a submodule that is not fetched.
func (s *faultInjector) makeDirectoryUnreadable() {
	s.Save(removed(dataFiles))
	s.RunGit("rm", "-r", "--cached", "--quiet", "apps/data")
	s.RunGit("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",apps/data")
	s.commitWithOptionalKill()
	s.WaitForStatus("apps-data", inventory.Failed)
	s.RunGit("rm", "--cached", "--quiet", "apps/data")
	s.Save(dataFiles)
	s.commit()
}

func (s *faultInjector) removeExcludedObject() {
	s.Patch("kubectl-annotate", "secret/flux", "metadata: {annotations: {"+fluxPrefix+"reconcile: disabled}}")
	s.Save(files{"apps/data/flux.yaml": gone})
	s.commitWithOptionalKill()
	s.WaitForField("secret/flux", "metadata.labels", absent)
	s.Patch("kubectl-annotate", "secret/flux", "metadata: {annotations: null}")
	s.Save(dataFiles)
	s.commit()
}

// removeOperator removes an object of wave 1 that has a finalizer, along with what its controller needs in wave 0.
func (s *faultInjector) removeOperator() {
	operator := files{"apps/operator/all.yaml": documents(manifest("v1", "ServiceAccount", "operator", "", ""), newService("operated", inWave("1")))}
	s.Push(operator)
	s.WaitForObjects("service/operated")
	s.Patch("operator", "service/operated", "metadata: {finalizers: [example.com/cleanup]}")
	s.Save(removed(operator))
	s.commitWithOptionalKill()
	s.WaitUntil("the deletion to begin", func() bool { return s.Get("service/operated").GetDeletionTimestamp() != nil })
	s.ExpectObjects("serviceaccount/operator")
	s.Patch("operator", "service/operated", "metadata: {finalizers: null}")
	s.WaitForDeletion("serviceaccount/operator", "configmap/$NS.inventory.apps-operator")
}

// startDuplicateAgent runs a second process of the same name on a repository that has none of the objects.
func (s *faultInjector) startDuplicateAgent() {
	if s.namesake == nil {
		s.namesake = s.NewDuplicateAgent()
		s.namesake.PushOnly(numbered("apps/a", "other", 1))
	}
	s.namesake.Launch()
	s.commit()
	s.WaitUntil("the second process to exit", s.namesake.agent.HasExited)
}

var dataLossFaults = map[string]func(*faultInjector){
	"StatefulSet removed": func(s *faultInjector) {
		s.commitMistake(files{"apps/data/db.yaml": gone}, "StatefulSet/db", inventory.CascadesToData)
	},
	"StatefulSet replaced": func(s *faultInjector) {
		s.commitMistake(files{"apps/data/db.yaml": strings.Replace(dataFiles["apps/data/db.yaml"], "serviceName: db", "serviceName: other", 1)}, "StatefulSet/db", inventory.CascadesToData)
	},
	"owner removed": func(s *faultInjector) {
		s.commitMistake(files{"apps/data/owner.yaml": gone}, "ServiceAccount/owner", inventory.CascadesToData)
	},
	"filled Secret removed": func(s *faultInjector) {
		s.commitMistake(files{"apps/data/login.yaml": gone}, "Secret/login", inventory.DataNotInGit)
	},
	"file emptied": func(s *faultInjector) {
		s.commitMistake(files{"apps/data/flux.yaml": pick(s.random, "", "\n", "# Secret\n---\n")}, "Secret/flux", inventory.InputEmptied)
	},
	"move half done": func(s *faultInjector) {
		moved := manifest("v1", "Secret", "moved", "namespace: $NS-missing", "")
		s.commitMistake(files{"apps/data/flux.yaml": gone, "apps/a/moved.yaml": moved}, "Secret/flux", inventory.ChangeUnapplied)
	},
	"source rewound":          (*faultInjector).rewindSource,
	"directory unreadable":    (*faultInjector).makeDirectoryUnreadable,
	"excluded object removed": (*faultInjector).removeExcludedObject,
	"operator removed":        (*faultInjector).removeOperator,
	"second process":          (*faultInjector).startDuplicateAgent,
}

func listFaults() map[string]func(*faultInjector) {
	all := maps.Clone(outageFaults)
	maps.Copy(all, dataLossFaults)
	return all
}
