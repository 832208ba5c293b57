export USER=mira
fossil init db
fossil user capabilities nobody s -R db
touch ready
fossil server db --localhost --nojail --port "$PORT"
