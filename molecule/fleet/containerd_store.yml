---
- name: Images are built, rolled back, pushed and pulled with buildx and the containerd store
  hosts: host1
  gather_facts: false
  tasks:
    - name: Confirm that the engine is the one meant
      ansible.builtin.shell: docker buildx version && docker info
      register: engine
      changed_when: false
      failed_when: "'io.containerd.snapshotter' not in engine.stdout"

    - name: Commit a release that only BuildKit can build
      ansible.builtin.shell:
        cmd: >-
          printf 'FROM standin-brain:1\nRUN --mount=type=cache,target=/cache touch /built\n' >Dockerfile
          && git commit --all --message=good
        chdir: "{{ lab_forge }}/brain-host"
      changed_when: true

    - name: Update
      binabik.brain.brain_update:
      register: updated

    - name: Build over its tag by hand, which must not cost the brains their image
      ansible.builtin.shell: |
        set -e
        docker build --tag binabik-brain - <<END
        FROM standin-brain:1
        END
        docker tag $(docker inspect --format {% raw %}'{{.Image}}'{% endraw %} brain-main) binabik-brain
      changed_when: true

    - name: Take every name from the image, so that the engine really builds it again
      ansible.builtin.shell: >-
        docker rmi --force $(docker image inspect --format {% raw %}'{{join .RepoTags " "}}'{% endraw %} binabik-brain)
      changed_when: true

    - name: Update again
      binabik.brain.brain_update:
      register: rebuilt

    - name: Roll one brain back
      binabik.brain.brain_rollback:
        only: [main]
      register: rolled_back

    - name: Build and push for other hosts
      binabik.brain.brain_update:
      vars: {brain_image: "127.0.0.1:5000/brain:latest", lab_builder: host1}
      register: pushed

    - name: Leave another image in the registry alone
      ansible.builtin.shell: |
        set -e
        docker build --tag 127.0.0.1:5000/brain:next - <<END
        FROM standin-brain:1
        ENV BY=hand
        END
        docker push 127.0.0.1:5000/brain:next
        docker rmi 127.0.0.1:5000/brain:next
      changed_when: true

    - name: Pull it
      binabik.brain.brain_update:
      vars: {brain_image: "127.0.0.1:5000/brain:next", brain_sources: null}
      register: pulled

    - name: Observe the host
      ansible.builtin.import_tasks: ../shared/observe.yml

    - name: Only a new image restarted a brain, and no row was lost
      ansible.builtin.assert:
        that:
          - updated.actions | select('match', 'recreate ') | length == 2
          - rebuilt.actions | select('match', 'build ') | length == 1
          - rebuilt.actions | select('match', 'recreate ') | length == 0
          - rolled_back.actions | select('match', 'recreate main') | length == 1
          - pushed.actions | select('match', 'push ') | length == 1
          - pulled.actions | select('match', 'pull |recreate ') | length == 3
          - observed.main.ready and observed.second.ready and observed.main.rows == 25
        fail_msg: "{{ [updated, rebuilt, rolled_back, pushed, pulled] | map(attribute='actions') }} {{ observed }}"
        quiet: true
